// Lines at the top of a table that could be its header as well as a title or a row. They are
// refused unless --header says which.
#pragma once

#include "runtime/data/csv/form.h"
#include "runtime/data/csv/sample.h"

// Both return false.
bool refuse_two_headers(const Form *form, const Record *upper, const Record *lower, Error *error);
bool refuse_misfit(const ColumnSurvey *survey, const Form *form, const Record *header,
                   Error *error);

bool check_names(const ColumnSurvey *survey, const Form *form, const Record *header, Error *error);

// These are for a table in which no line of text names the columns.
bool check_title(const ColumnSurvey *survey, const Form *form, HeaderChoice choice,
                 const Record *title, Error *error);
bool is_pandas_header(const ColumnSurvey *survey, const Record *first);
bool check_first_row(const ColumnSurvey *survey, const Form *form, const Record *first,
                     Error *error);
