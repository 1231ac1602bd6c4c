// The one place that sees LLVM. A unit is a few routines that become one object file.
#pragma once

#include "codegen/build/cache.h"
#include "codegen/image/image.h"
#include "codegen/kernel/routine.h"

typedef struct LlvmUnit LlvmUnit;
typedef enum { FORM_OBJECT, FORM_IR, FORM_ASSEMBLY } UnitForm;

bool llvm_can_target(const Target *target);
LlvmUnit *llvm_unit_create(Arena *arena, const Target *target);
// Adds a TfccFunction. Functions of one name must do the same, and the linker keeps one.
void llvm_unit_add(LlvmUnit *unit, const char *name, const Routine *routine);
// Optimises and compiles the unit, and ends it. Units may be finished on several threads at once,
// each with its own arena.
Blob llvm_unit_finish(LlvmUnit *unit, Arena *arena, UnitForm form);
// An object file that defines the image's symbol.
Blob llvm_image_object(Arena *arena, const Target *target, const ProgramImage *image);
// An object file from IR as text, for every processor of the target's architecture.
Blob llvm_text_object(Arena *arena, const Target *target, const char *text);
