// From LLVM's IR to machine code.
#include "codegen/cpu/llvm/emitter.h"
#include "ir/support/invariant.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <string.h>

// Schedules have done the unrolling and vectorising, and nothing here may reorder a sum.
#if LLVM_VERSION_MAJOR >= 18
#define COMBINE "instcombine<no-verify-fixpoint>"
#else
#define COMBINE "instcombine"
#endif
static const char passes[] =
    "function(sroa,early-cse," COMBINE ",simplifycfg,loop-mssa(licm),early-cse)";

struct LlvmUnit {
  const Target *target;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMTargetMachineRef machine;
};

static void register_targets(void) {
  LLVMInitializeAllTargetInfos();
  LLVMInitializeAllTargets();
  LLVMInitializeAllTargetMCs();
  LLVMInitializeAllAsmPrinters();
}

static LLVMTargetRef find_back_end(const Target *target) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_targets);
  LLVMTargetRef back_end = NULL;
  return LLVMGetTargetFromTriple(target->triple, &back_end, NULL) ? NULL : back_end;
}

bool llvm_can_target(const Target *target) {
  return find_back_end(target) != NULL;
}

LlvmUnit *llvm_unit_create(Arena *arena, const Target *target) {
  LlvmUnit *unit = NEW(arena, LlvmUnit);
  unit->target = target;
  unit->context = LLVMContextCreate();
  unit->module = LLVMModuleCreateWithNameInContext("kernels", unit->context);
  unit->machine =
      LLVMCreateTargetMachine(find_back_end(target), target->triple, target->llvm_cpu, "",
                              LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
  LLVMSetTarget(unit->module, target->triple);
  LLVMSetModuleDataLayout(unit->module, layout);
  LLVMDisposeTargetData(layout);
  return unit;
}

void llvm_unit_add(LlvmUnit *unit, const char *name, const Routine *routine) {
  LLVMValueRef function = emit_function(unit->target, unit->module, name, routine);
  INVARIANT(!LLVMVerifyFunction(function, LLVMPrintMessageAction));
}

static Blob take_buffer(Arena *arena, LLVMMemoryBufferRef buffer) {
  size_t size = LLVMGetBufferSize(buffer);
  Blob blob = {arena_copy(arena, LLVMGetBufferStart(buffer), size), size};
  LLVMDisposeMemoryBuffer(buffer);
  return blob;
}

static Blob compile_unit(const LlvmUnit *unit, Arena *arena, UnitForm form) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  INVARIANT(!LLVMRunPasses(unit->module, passes, unit->machine, options));
  LLVMDisposePassBuilderOptions(options);
  if (form == FORM_IR) {
    char *text = LLVMPrintModuleToString(unit->module);
    Blob blob = {arena_format(arena, "%s", text), strlen(text)};
    LLVMDisposeMessage(text);
    return blob;
  }
  LLVMMemoryBufferRef buffer = NULL;
  char *problem = NULL;
  INVARIANT(!LLVMTargetMachineEmitToMemoryBuffer(
      unit->machine, unit->module, form == FORM_OBJECT ? LLVMObjectFile : LLVMAssemblyFile,
      &problem, &buffer));
  return take_buffer(arena, buffer);
}

static void dispose(LlvmUnit *unit) {
  LLVMDisposeModule(unit->module);
  LLVMDisposeTargetMachine(unit->machine);
  LLVMContextDispose(unit->context);
}

Blob llvm_unit_finish(LlvmUnit *unit, Arena *arena, UnitForm form) {
  const char *recipe =
      arena_format(arena, "LLVM %s, form %d, %s", LLVM_VERSION_STRING, form, passes);
  Blob bitcode = take_buffer(arena, LLVMWriteBitcodeToMemoryBuffer(unit->module));
  Blob result = cache_find(arena, recipe, bitcode);
  if (!result.bytes) {
    result = compile_unit(unit, arena, form);
    cache_keep(arena, recipe, bitcode, result);
  }
  dispose(unit);
  return result;
}

Blob llvm_image_object(Arena *arena, const Target *target, const ProgramImage *image) {
  LlvmUnit *unit = llvm_unit_create(arena, target);
  emit_image(arena, unit->module, image);
  Blob object = compile_unit(unit, arena, FORM_OBJECT);
  dispose(unit);
  return object;
}

Blob llvm_text_object(Arena *arena, const Target *target, const char *text) {
  LlvmUnit *unit = llvm_unit_create(arena, &(Target){.triple = target->triple, .llvm_cpu = ""});
  LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
  LLVMModuleRef parsed = NULL;
  char *problem = NULL;
  if (LLVMParseIRInContext(unit->context, buffer, &parsed, &problem))
    invariant_broken(__FILE__, __LINE__, problem);
  LLVMSetDataLayout(parsed, LLVMGetDataLayoutStr(unit->module));
  INVARIANT(!LLVMLinkModules2(unit->module, parsed));
  Blob object = compile_unit(unit, arena, FORM_OBJECT);
  dispose(unit);
  return object;
}
