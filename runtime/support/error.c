#include "runtime/support/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// The mark is looked for in the format, since an argument such as a file's name may hold anything.
__attribute__((format(printf, 2, 0))) static void append(Error *error, const char *format,
                                                         va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  char text[sizeof error->message];
  vsnprintf(text, sizeof text, format, arguments);
  int cause = vsnprintf(NULL, 0, strndupa(format, strcspn(format, END_OF_CAUSE)), again);
  va_end(again);

  size_t used = strlen(error->message);
  const char *remedy = (size_t)cause < strlen(text) ? text + cause + 1 : "";
  snprintf(error->message + used, sizeof error->message - used, "%.*s%s", cause, text, remedy);
  int added = (int)strlen(error->message + used);
  error->remedy_length += error->remedy_length ? added : added > cause ? added - cause : 0;
}

void error_set(Error *error, const char *format, ...) {
  Error fresh = {0};
  va_list arguments;
  va_start(arguments, format);
  append(&fresh, format, arguments);
  va_end(arguments);
  *error = fresh;
}

void error_add(Error *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  append(error, format, arguments);
  va_end(arguments);
}

void error_drop_remedy(Error *error) {
  error->message[strlen(error->message) - (size_t)error->remedy_length] = '\0';
  error->remedy_length = 0;
}
