// Scopes, which name parameters after the calls that hold them.
#pragma once

#include "compiler/evaluate/evaluator.h"

#define DATA_SCOPE "data/"

Scope scope_root(Evaluator *evaluator, const char *path);
// Names the scope, and those around it that have no name yet.
void scope_open(Evaluator *evaluator, Scope *scope);
// The same scope as a second call of its name would find it: its weights may be declared again.
Scope scope_reopened(Evaluator *evaluator, Scope *scope);
// The path of a name in the current scope, which this opens.
const char *scope_path(Evaluator *evaluator, const char *name);
// The text of `name = ...`, or NULL if there was none.
const char *scope_name_from(Evaluator *evaluator, Value name);
// "dense", "dense_1", ...
const char *numbered_name(Arena *arena, const char *name, int number);
