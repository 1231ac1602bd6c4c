// What a program's tables say of the model file, beside the module.
#pragma once

#include "compiler/driver/request.h"

TfccProgram describe_program(Arena *arena, const Request *request, const Model *model,
                             Blob weights);
