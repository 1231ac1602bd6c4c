#include "compiler/evaluate/natives/natives.h"

#include "ir/support/invariant.h"

#include <string.h>

Native *find_native(const char *name) {
  const NativeEntry *const tables[] = {value_natives, arithmetic_natives, arranging_natives,
                                       training_natives, field_natives};
  for (int i = 0; i < COUNT_OF(tables); i++)
    for (const NativeEntry *entry = tables[i]; entry->name; entry++)
      if (strcmp(entry->name, name) == 0) return entry->native;
  UNREACHABLE();
}
