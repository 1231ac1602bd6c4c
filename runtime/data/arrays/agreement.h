// Whether arrays mean the same by their places, where their shapes alone cannot tell.
#pragma once

#include "runtime/data/arrays/source.h"

// Whether the axis is one of time, by its name.
bool is_time_axis(const char *name);
// "K" and "kelvin" do not differ, nor does any unit from "".
bool units_differ(const char *units, const char *other);
// Of two lists as in FileArray: the name of an axis that has changed places with another, or NULL.
const char *swapped_axis(const json_t *axes, const json_t *others);

// The rest takes prepared arrays.

// Its rows are no slices of a grid, unless `time` (of --time, or NULL) names their axis.
bool array_check_rows(const SourceArray *array, bool has_windows, const char *time, Error *error);
// Two arrays of one example lie on the same grid wherever they seem to.
bool arrays_check_grids(const SourceArray *array, const SourceArray *other, Error *error);

// Its units and the orientation of its grid, for the weights to remember. NULL if it has neither.
json_t *array_meaning(const SourceArray *array);
bool array_check_meaning(const SourceArray *array, const json_t *trained, Error *error);
