// Finding a table's columns by the names that weights remember, or that a model's inputs bear.
// `names` is a JSON array with one for each value, and null where a value has none. It may be NULL.
#pragma once

#include "runtime/data/csv/selection.h"

#include <jansson.h>

// Selects the columns of these names, of all or only of `among`. A failure selects none.
bool names_select(const Form *form, const json_t *names, const Selection *among,
                  Selection *selection, Error *error);

// Puts the selection in the order of the names if it has them all. Otherwise it refuses a column
// that stands in another's place, unless `flag`, which would settle that, is NULL.
bool names_arrange(const Form *form, const json_t *names, const char *owner, const char *flag,
                   Selection *selection, Error *error);

// Refuses a table that was read without a header, although its top lines hold these names.
bool names_check_unread(const Form *form, const json_t *names, Error *error);
