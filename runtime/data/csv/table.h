// CSV and TSV files, as R, pandas, NumPy, Excel and Fortran write them.
#pragma once

#include "runtime/data/sources/options.h"
#include "runtime/data/sources/stored.h"

typedef struct CsvTable CsvTable;

// Takes over the content, finds its form and chooses its columns. `declared` counts the program's
// columns with its targets, which `options` may leave out. NULL on failure.
CsvTable *table_open(Content *content, const DatasetOptions *options, int declared, Error *error);
void table_close(CsvTable *table); // takes NULL

// Fills `stored` by column. The caller frees it, also after a failure.
bool table_read(CsvTable *table, bool for_training, Stored *stored, Error *error);

struct json_t *table_schema(const CsvTable *table);
