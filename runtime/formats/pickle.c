#include "runtime/formats/pickle.h"

#include <stdlib.h>

// Named as in Python's pickletools.
enum {
  MARK = '(',
  STOP = '.',
  BINFLOAT = 'G',
  BININT = 'J',
  BININT1 = 'K',
  BININT2 = 'M',
  NONE = 'N',
  INT = 'I',
  REDUCE = 'R',
  BINSTRING = 'T',
  SHORT_BINSTRING = 'U',
  BINUNICODE = 'X',
  BINBYTES = 'B',
  SHORT_BINBYTES = 'C',
  APPEND = 'a',
  BUILD = 'b',
  GLOBAL = 'c',
  APPENDS = 'e',
  BINGET = 'h',
  LONG_BINGET = 'j',
  BINPUT = 'q',
  LONG_BINPUT = 'r',
  SETITEM = 's',
  TUPLE = 't',
  SETITEMS = 'u',
  EMPTY_DICT = '}',
  EMPTY_LIST = ']',
  EMPTY_TUPLE = ')',
  PROTO = 0x80,
  TUPLE1 = 0x85,
  TUPLE2 = 0x86,
  TUPLE3 = 0x87,
  NEWTRUE = 0x88,
  NEWFALSE = 0x89,
  LONG1 = 0x8a,
  SHORT_BINUNICODE = 0x8c,
  BINUNICODE8 = 0x8d,
  BINBYTES8 = 0x8e,
  STACK_GLOBAL = 0x93,
  MEMOIZE = 0x94,
  FRAME = 0x95,
  BYTEARRAY8 = 0x96,
  READONLY_BUFFER = 0x98,
};

typedef struct {
  Pickle *pickle;
  Bytes rest;
  PickleValue **stack; // NULL is a mark
  int depth;
  PickleValue **memo;
  int memo_count;
  int pushes;
  const char *fault; // why the machine stopped, if not for damage
} Unpickler;

static bool stop(Unpickler *machine, const char *fault) {
  machine->fault = fault;
  return false;
}

// ---- Operands ----

static bool take(Unpickler *machine, uint64_t size, Bytes *bytes) {
  if (size > machine->rest.size)
    return stop(machine, "is truncated; copy or download the file again");
  *bytes = (Bytes){machine->rest.data, size};
  machine->rest = bytes_from(machine->rest, size);
  return true;
}

static bool take_number(Unpickler *machine, int size, uint64_t *number) {
  Bytes bytes;
  if (!take(machine, (uint64_t)size, &bytes)) return false;
  *number = little_endian(bytes.data, size);
  return true;
}

static bool take_line(Unpickler *machine, Bytes *line) {
  const unsigned char *end = memchr(machine->rest.data, '\n', machine->rest.size);
  if (!take(machine, end ? (uint64_t)(end - machine->rest.data) + 1 : UINT64_MAX, line))
    return false;
  line->size--;
  return true;
}

// ---- The stack ----

static const char TOO_MANY[] = "holds more than the limit of 4 million objects";

static bool push(Unpickler *machine, PickleValue *value) {
  if (++machine->pushes > PICKLE_MAX_OBJECTS) return stop(machine, TOO_MANY);
  HEAP_PUSH(machine->stack, machine->depth, value);
  return true;
}

static PickleValue *create(Unpickler *machine, PickleValue fields) {
  PickleValue *value = malloc(sizeof *value);
  if (!value) {
    stop(machine, "does not fit in memory");
    return NULL;
  }
  *value = fields;
  value->older = machine->pickle->newest;
  return machine->pickle->newest = value;
}

static bool push_new(Unpickler *machine, PickleValue fields) {
  PickleValue *value = create(machine, fields);
  return value && push(machine, value);
}

static PickleValue *peek(const Unpickler *machine, int below) {
  return below < machine->depth ? machine->stack[machine->depth - 1 - below] : NULL;
}

// Stands for a count of items: all those above the last mark, which goes with them.
enum { MARKED = -1 };

static int items_above_mark(const Unpickler *machine) {
  int count = 0;
  while (peek(machine, count)) count++;
  return count;
}

static bool move_items(Unpickler *machine, int count, PickleValue *container) {
  int mark = count == MARKED;
  if (mark) count = items_above_mark(machine);
  if (!container || count + mark > machine->depth) return false;
  for (int i = count - 1; i >= 0; i--) {
    if (!peek(machine, i)) return false;
    HEAP_PUSH(container->items, container->count, peek(machine, i));
  }
  machine->depth -= count + mark;
  return true;
}

// Replaces items by a new value that holds them.
static bool gather(Unpickler *machine, int count, PickleKind kind) {
  PickleValue *value = create(machine, (PickleValue){.kind = kind});
  return move_items(machine, count, value) && push(machine, value);
}

// Adds items to the value below them.
static bool extend(Unpickler *machine, int count) {
  return move_items(machine, count,
                    peek(machine, count == MARKED ? items_above_mark(machine) + 1 : count));
}

// ---- Instructions ----

static bool push_integer(Unpickler *machine, uint64_t size, bool is_signed) {
  Bytes bytes;
  if (!take(machine, size, &bytes)) return false;
  if (size > 8) return push_new(machine, (PickleValue){.kind = PICKLE_OTHER});
  uint64_t bits = little_endian(bytes.data, (int)size);
  if (is_signed && size && size < 8 && bytes.data[size - 1] & 0x80) bits |= UINT64_MAX << 8 * size;
  return push_new(machine, (PickleValue){.kind = PICKLE_INTEGER, .integer = (int64_t)bits});
}

static bool push_string(Unpickler *machine, int length_size) {
  uint64_t length = 0;
  PickleValue string = {.kind = PICKLE_STRING};
  return take_number(machine, length_size, &length) && take(machine, length, &string.text) &&
         push_new(machine, string);
}

// NumPy moves its functions from module to module, so only their own names are kept.
static bool push_name(Unpickler *machine, bool from_stack) {
  PickleValue name = {.kind = PICKLE_NAME};
  if (from_stack) {
    if (!peek(machine, 0) || !peek(machine, 1)) return false;
    name.text = peek(machine, 0)->text;
    machine->depth -= 2;
  } else {
    Bytes module;
    if (!take_line(machine, &module) || !take_line(machine, &name.text)) return false;
  }
  return push_new(machine, name);
}

static bool remember(Unpickler *machine, int index_size) {
  uint64_t index = (uint64_t)machine->memo_count;
  if (index_size && !take_number(machine, index_size, &index)) return false;
  if (index >= PICKLE_MAX_OBJECTS) return stop(machine, TOO_MANY);
  if (!peek(machine, 0)) return false;
  while ((uint64_t)machine->memo_count <= index)
    HEAP_PUSH(machine->memo, machine->memo_count, NULL);
  machine->memo[index] = peek(machine, 0);
  return true;
}

static bool recall(Unpickler *machine, int index_size) {
  uint64_t index = 0;
  return take_number(machine, index_size, &index) && index < (uint64_t)machine->memo_count &&
         machine->memo[index] && push(machine, machine->memo[index]);
}

static bool execute(Unpickler *machine, uint64_t opcode) {
  uint64_t number = 0;
  Bytes ignored;
  switch (opcode) {
  case PROTO: return take(machine, 1, &ignored);
  case FRAME: return take(machine, 8, &ignored);
  case READONLY_BUFFER: return true;
  case MARK: return push(machine, NULL);

  case NONE: return push_new(machine, (PickleValue){.kind = PICKLE_OTHER});
  case BINFLOAT: return take(machine, 8, &ignored) && execute(machine, NONE);
  case INT: return take_line(machine, &ignored) && execute(machine, NONE); // wider than 32 bits
  case NEWTRUE: return push_new(machine, (PickleValue){.kind = PICKLE_INTEGER, .integer = 1});
  case NEWFALSE: return push_new(machine, (PickleValue){.kind = PICKLE_INTEGER});
  case BININT1: return push_integer(machine, 1, false);
  case BININT2: return push_integer(machine, 2, false);
  case BININT: return push_integer(machine, 4, true);
  case LONG1: return take_number(machine, 1, &number) && push_integer(machine, number, true);

  case SHORT_BINSTRING:
  case SHORT_BINBYTES:
  case SHORT_BINUNICODE: return push_string(machine, 1);
  case BINSTRING:
  case BINBYTES:
  case BINUNICODE: return push_string(machine, 4);
  case BINBYTES8:
  case BINUNICODE8:
  case BYTEARRAY8: return push_string(machine, 8);

  case EMPTY_DICT: return gather(machine, 0, PICKLE_DICT);
  case EMPTY_LIST:
  case EMPTY_TUPLE: return gather(machine, 0, PICKLE_LIST);
  case TUPLE1:
  case TUPLE2:
  case TUPLE3: return gather(machine, (int)opcode - TUPLE1 + 1, PICKLE_LIST);
  case TUPLE: return gather(machine, MARKED, PICKLE_LIST);
  case REDUCE: return gather(machine, 2, PICKLE_CALL);
  case APPEND:
  case BUILD: return extend(machine, 1);
  case SETITEM: return extend(machine, 2);
  case APPENDS:
  case SETITEMS: return extend(machine, MARKED);

  case GLOBAL: return push_name(machine, false);
  case STACK_GLOBAL: return push_name(machine, true);
  case MEMOIZE: return remember(machine, 0);
  case BINPUT: return remember(machine, 1);
  case LONG_BINPUT: return remember(machine, 4);
  case BINGET: return recall(machine, 1);
  case LONG_BINGET: return recall(machine, 4);
  default: return stop(machine, "holds Python objects other than dicts, lists and NumPy arrays");
  }
}

bool is_pickle(Bytes file) {
  return file.size >= 2 && file.data[0] == PROTO && file.data[1] >= 2 && file.data[1] <= 5;
}

bool pickle_parse(const char *name, Bytes file, Pickle *pickle, Error *error) {
  *pickle = (Pickle){0};
  Unpickler machine = {.pickle = pickle, .rest = file, .fault = "is damaged"};
  for (uint64_t opcode = 0; take_number(&machine, 1, &opcode);) {
    if (opcode == STOP) pickle->root = peek(&machine, 0);
    if (opcode == STOP || !execute(&machine, opcode)) break;
  }
  free((void *)machine.stack);
  free((void *)machine.memo);
  if (pickle->root) return true;
  pickle_free(pickle);
  return FAIL(error, "%s: the pickle %s", name, machine.fault);
}

void pickle_free(Pickle *pickle) {
  for (PickleValue *value = pickle->newest, *older = NULL; value; value = older) {
    older = value->older;
    free((void *)value->items);
    free(value);
  }
  *pickle = (Pickle){0};
}
