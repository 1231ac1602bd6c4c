#include "compiler/syntax/diagnostic.h"

#include "runtime/support/nearest.h"

#include <ctype.h>
#include <string.h>

enum { CONTEXT_BYTES = 100, MAX_COMPARED = 64 };

static int line_start(Span span) {
  return span.start - (span.column - 1);
}

const char *span_text(Arena *arena, Span span) {
  int column = 1;
  for (int i = line_start(span); i < span.start; i++)
    column += !is_utf8_continuation(span.source->text[i]);
  return arena_format(arena, "%s:%d:%d", span.source->path, span.line, column);
}

// Control characters would act on the user's terminal.
static void put_visible(FILE *out, const char *text, size_t length) {
  for (size_t i = 0; i < length; i++)
    fputc(iscntrl((unsigned char)text[i]) && text[i] != '\t' ? '?' : text[i], out);
}

static void show_line(FILE *out, Span span) {
  const char *text = span.source->text;
  int first = line_start(span);
  if (span.start - first > CONTEXT_BYTES) first = span.start - CONTEXT_BYTES / 2;
  while (first < span.start && is_utf8_continuation(text[first])) first++;
  int last = span.start;
  while (text[last] && text[last] != '\n' && text[last] != '\r' &&
         (last < span.start + CONTEXT_BYTES || is_utf8_continuation(text[last])))
    last++;

  int margin = fprintf(out, "%5d", span.line);
  fputs(" | ", out);
  put_visible(out, text + first, (size_t)(last - first));
  fprintf(out, "\n%*s | ", margin, "");
  for (int i = first; i < span.start; i++)
    if (!is_utf8_continuation(text[i])) fputc(text[i] == '\t' ? '\t' : ' ', out);
  fputc('^', out);
  for (int i = span.start + 1; i < span.end && i < last; i++)
    if (!is_utf8_continuation(text[i])) fputc('^', out);
  fputc('\n', out);
}

static const char *put_line(FILE *out, const char *text) {
  size_t length = strcspn(text, "\n");
  put_visible(out, text, length);
  fputc('\n', out);
  return text + length + (text[length] != '\0');
}

void report(Diagnostics *diagnostics, Span span, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_vformat(diagnostics->arena, format, arguments);
  va_end(arguments);

  diagnostics->cause =
      arena_format(diagnostics->arena, "%.*s", (int)strcspn(message, "\n"), message);
  FILE *out = diagnostics->out;
  fprintf(out, "%s: error: ", span.source ? span_text(diagnostics->arena, span) : "tfcc");
  message = put_line(out, message);
  if (span.source) show_line(out, span);
  while (*message) message = put_line(out, message);
  longjmp(diagnostics->failed, 1);
}

// Case and underscores are dropped, so that Keras's MaxPooling2D finds max_pooling2d.
static int fold_name(const char *name, char *folded) {
  int length = 0;
  for (; *name && length < MAX_COMPARED; name++)
    if (*name != '_') folded[length++] = (char)tolower((unsigned char)*name);
  return length;
}

void suggestion_offer(Suggestion *suggestion, const char *name) {
  char wanted[MAX_COMPARED + 1] = "";
  char offered[MAX_COMPARED + 1] = "";
  int m = fold_name(suggestion->wanted, wanted);
  int n = fold_name(name, offered);
  int distance = edit_distance(wanted, offered);
  bool begins_alike = m >= 4 && m < n && memcmp(wanted, offered, (size_t)m) == 0;
  bool near = begins_alike || (distance <= (m + 2) / 3 && distance < m);
  if (near && (!suggestion->best || distance < suggestion->distance))
    *suggestion = (Suggestion){suggestion->wanted, name, distance};
}

const char *suggestion_text(Arena *arena, const Suggestion *suggestion) {
  if (!suggestion->best) return "";
  return arena_format(arena, "\nhelp: did you mean `%s`?", suggestion->best);
}
