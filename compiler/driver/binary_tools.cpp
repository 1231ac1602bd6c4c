// LLVM has no interface in C for these.
#include "compiler/driver/binary_tools.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ObjCopy/ConfigManager.h>
#include <llvm/ObjCopy/ObjCopy.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/raw_ostream.h>

using namespace llvm;

// The same in every release, although lld's headers declare it in several ways.
namespace lld::elf {
// NOLINTNEXTLINE(misc-use-internal-linkage): lld defines it
bool link(ArrayRef<const char *> words, raw_ostream &out, raw_ostream &errors, bool exits,
          bool writes_nothing);
} // namespace lld::elf

namespace {

ArrayRef<const char *> words_of(const char *const *command) {
  size_t count = 0;
  while (command[count] != nullptr) count++;
  return {command, count};
}

Error seal(const char *object, const char *archive, ArrayRef<const char *> exports) {
  objcopy::ConfigManager changes;
  for (const StringRef word : exports) {
    auto [symbol, name] = word.split('=');
    changes.Common.SymbolsToRename[symbol] = name;
    if (Error failure = changes.Common.SymbolsToKeepGlobal.addMatcher(
            objcopy::NameOrPattern::create(symbol, objcopy::MatchStyle::Literal, nullptr)))
      return failure;
  }
  auto input = object::createBinary(object);
  if (!input) return input.takeError();
  std::string sealed;
  raw_string_ostream stream(sealed);
  if (Error failure = objcopy::executeObjcopyOnBinary(changes, *input->getBinary(), stream))
    return failure;
#if LLVM_VERSION_MAJOR >= 18
  const auto with_index = SymtabWritingMode::NormalSymtab;
#else
  const bool with_index = true;
#endif
  return writeArchive(archive, NewArchiveMember(MemoryBufferRef(sealed, object)), with_index,
                      object::Archive::K_GNU, /*Deterministic=*/true, /*Thin=*/false);
}

} // namespace

int run_lld(const char *const *command) {
  return lld::elf::link(words_of(command), errs(), errs(), true, false) ? 0 : 1;
}

int run_seal(const char *const *command) {
  Error failure = seal(command[1], command[2], words_of(command + 3));
  const int status = failure ? 1 : 0;
  logAllUnhandledErrors(std::move(failure), errs());
  return status;
}
