// Keeps what tfcc writes from replacing the user's own files.
#pragma once

#include "compiler/driver/request.h"

// The model file's name, without its folder and its ending.
const char *default_output(Arena *arena, const char *model_path);

// Of a program or a printed stage. Without -o, only an earlier program may be replaced.
bool output_check(const Request *request, const Model *model, Error *error);
// The same, but an ONNX file may be replaced.
bool export_check(const Request *request, const Model *model, Error *error);
bool is_export(const char *path);

enum { LIBRARY_ARCHIVE, LIBRARY_SHARED, LIBRARY_HEADER, LIBRARY_FORTRAN, LIBRARY_FILE_COUNT };
const char *library_file_name(Arena *arena, const Model *model, int file);
// -o names only a library's folder, so only an earlier library may be replaced.
bool library_files_check(Arena *arena, const Request *request, const Model *model, Error *error);
