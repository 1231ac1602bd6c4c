// A program's tables as one constant.
#include "codegen/cpu/llvm/emitter.h"

static LLVMValueRef address_of(LLVMModuleRef module, const Relocation *relocation) {
  LLVMContextRef context = LLVMGetModuleContext(module);
  LLVMTypeRef byte = LLVMInt8TypeInContext(context);
  LLVMValueRef symbol = LLVMGetNamedGlobal(module, relocation->symbol);
  LLVMValueRef addend = LLVMConstInt(LLVMInt64TypeInContext(context), relocation->addend, false);
  return LLVMConstGEP2(byte, symbol ? symbol : LLVMAddGlobal(module, byte, relocation->symbol),
                       &addend, 1);
}

// A struct in which arrays of bytes alternate with pointers.
void emit_image(Arena *arena, LLVMModuleRef module, const ProgramImage *image) {
  LLVMContextRef context = LLVMGetModuleContext(module);
  unsigned count = 2 * (unsigned)image->relocations.count + 1;
  LLVMValueRef *parts = NEW_ARRAY(arena, LLVMValueRef, count);
  LLVMTypeRef *types = NEW_ARRAY(arena, LLVMTypeRef, count);
  for (size_t i = 0, start = 0; i < count; i += 2) {
    size_t end = i + 1 < count ? image->relocations.items[i / 2].offset : image->size;
    parts[i] =
        LLVMConstStringInContext(context, image->bytes + start, (unsigned)(end - start), true);
    start = end + sizeof(void *);
  }
  for (unsigned i = 0; i < count; i++)
    types[i] = i % 2 ? LLVMPointerTypeInContext(context, 0) : LLVMTypeOf(parts[i]);
  LLVMValueRef global =
      LLVMAddGlobal(module, LLVMStructTypeInContext(context, types, count, true), image->symbol);
  for (unsigned i = 1; i < count; i += 2)
    parts[i] = address_of(module, &image->relocations.items[i / 2]);
  LLVMSetInitializer(global, LLVMConstStructInContext(context, parts, count, true));
  LLVMSetGlobalConstant(global, true);
  LLVMSetAlignment(global, IMAGE_ALIGNMENT);
}
