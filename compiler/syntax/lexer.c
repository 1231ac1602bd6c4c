#include "compiler/syntax/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define X(NAME, spelling) spelling,
static const char *const spellings[] = {PUNCTUATION(X) KEYWORDS(X)};
#undef X

// Habits from Python, R and C.
static const struct {
  const char *text, *help;
} foreign[] = {
    {"'", "strings take double quotes"},
    {";", "put each statement on a line of its own"},
    {"^", "a power is written `**`"},
    {"&", "write `and`"},
    {"|", "write `or`, or `|>` for a pipe"},
    {"!", "write `not`"},
    {"~", "write `not`"},
    {".", "there are no modules or methods: write `relu(x)` and `shape(x)`"},
    {"\\", "to go on in the next line, end this one with an operator or use parentheses"},
    {"\u201C", "strings take straight double quotes"},
    {"\u2212", "write an ASCII `-`"},
    {"\u2013", "write an ASCII `-`"},
};

const char *token_spelling(TokenKind kind) {
  return spellings[kind];
}

static bool starts_with(const char *text, const char *prefix) {
  return text[0] == prefix[0] && strncmp(text, prefix, strlen(prefix)) == 0;
}

bool token_is(Token token, const char *text) {
  return starts_with(token.span.source->text + token.span.start, text) &&
         (size_t)(token.span.end - token.span.start) == strlen(text);
}

static const char *here(const Lexer *lexer) {
  return lexer->source->text + lexer->position;
}

static Span span_ahead(const Lexer *lexer, int length) {
  return (Span){lexer->source, lexer->position, lexer->position + length, lexer->line,
                lexer->position - lexer->line_start + 1};
}

// Moves one byte on, and says whether that ended a line.
static bool step(Lexer *lexer) {
  const char *text = here(lexer);
  lexer->position++;
  if (text[0] != '\n' && (text[0] != '\r' || text[1] == '\n')) return false;
  lexer->line++;
  lexer->line_start = lexer->position;
  return true;
}

// 0 for a NUL or a malformed sequence.
static int character_length(const char *text) {
  unsigned char lead = (unsigned char)text[0];
  if (lead < 0x80) return lead != 0;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  int length = 2 + (lead >= 0xE0) + (lead >= 0xF0);
  for (int i = 1; i < length; i++)
    if (!is_utf8_continuation(text[i])) return 0;
  return length;
}

static void check_encoding(Lexer lexer) {
  while (lexer.position < lexer.source->length) {
    int length = character_length(here(&lexer));
    if (length == 0) {
      // The diagnostic quotes only the text before the bad byte, which is valid.
      Source valid = *lexer.source;
      valid.text = arena_format(lexer.diagnostics->arena, "%.*s", lexer.position, valid.text);
      unsigned byte = (unsigned char)*here(&lexer);
      lexer.source = &valid;
      report(lexer.diagnostics, span_ahead(&lexer, 1),
             "the file is not UTF-8 text: byte 0x%02X\nhelp: save it with the encoding UTF-8",
             byte);
    }
    while (length--) step(&lexer);
  }
}

Lexer lexer_start(Diagnostics *diagnostics, const Source *source) {
  int start = starts_with(source->text, "\uFEFF") ? 3 : 0;
  Lexer lexer = {diagnostics, source, start, 1, start};
  check_encoding(lexer);
  return lexer;
}

static bool skip_space(Lexer *lexer) {
  bool new_line = false;
  for (;;) {
    if (*here(lexer) == '#')
      lexer->position += (int)strcspn(here(lexer), "\r\n");
    else if (isspace((unsigned char)*here(lexer)))
      new_line |= step(lexer);
    else if (starts_with(here(lexer), "\u00A0")) // what a web page leaves for a space
      lexer->position += 2;
    else
      return new_line;
  }
}

static Token read_word(const Lexer *lexer) {
  int length = 0;
  while (is_word_character(here(lexer)[length])) length++;
  Token token = {.kind = TOKEN_NAME, .span = span_ahead(lexer, length)};
  for (TokenKind kind = TOKEN_AND; kind < TOKEN_NAME; kind++)
    if (token_is(token, spellings[kind])) token.kind = kind;
  return token;
}

// number = digits ["." digits] [("e" | "E") ["+" | "-"] digits], with a digit on one side of "."
static Token read_number(const Lexer *lexer) {
  static const char digits[] = "0123456789";
  const char *start = here(lexer);
  const char *whole_end = start + strspn(start, digits);
  const char *end = whole_end;
  if (*end == '.') end += 1 + strspn(end + 1, digits);
  if (*end == 'e' || *end == 'E') {
    const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
    if (isdigit((unsigned char)*exponent)) end = exponent + strspn(exponent, digits);
  }
  const char *word_end = end;
  while (is_word_character(*word_end) || *word_end == '.') word_end++;
  Token token = {.span = span_ahead(lexer, (int)(word_end - start))};
  if (word_end != end)
    report(lexer->diagnostics, token.span,
           "malformed number\nhelp: numbers look like 10000, 0.5 and 1e-3");

  errno = 0;
  token.kind = end == whole_end ? TOKEN_INTEGER : TOKEN_FLOAT;
  if (token.kind == TOKEN_INTEGER)
    token.integer = strtoll(start, NULL, 10);
  else
    token.number = strtod(start, NULL);
  if (token.kind == TOKEN_INTEGER ? errno != 0 : isinf(token.number))
    report(lexer->diagnostics, token.span, "this number is too large");
  return token;
}

static Token read_string(const Lexer *lexer) {
  const char *text = here(lexer);
  int end = 1;
  for (; text[end] != '"'; end++) {
    if (text[end] == '\\') end++;
    if (text[end] == '\0' || text[end] == '\n' || text[end] == '\r')
      report(lexer->diagnostics, span_ahead(lexer, end),
             "this string does not end\nhelp: close it with `\"` on the same line");
  }
  static const char escapes[] = "\"\\nt";
  char *string = NEW_ARRAY(lexer->diagnostics->arena, char, end);
  for (int i = 1, length = 0; i < end; i++) {
    char c = text[i];
    if (c == '\\') {
      const char *escape = strchr(escapes, text[++i]);
      if (!escape)
        report(lexer->diagnostics, span_ahead(lexer, end + 1),
               "unknown escape in a string\nhelp: the escapes are \\\", \\\\, \\n and \\t");
      c = "\"\\\n\t"[escape - escapes];
    }
    string[length++] = c;
  }
  return (Token){.kind = TOKEN_STRING, .span = span_ahead(lexer, end + 1), .string = string};
}

static Token read_punctuation(const Lexer *lexer) {
  for (TokenKind kind = 0; kind < TOKEN_AND; kind++)
    if (starts_with(here(lexer), spellings[kind]))
      return (Token){.kind = kind, .span = span_ahead(lexer, (int)strlen(spellings[kind]))};

  int length = character_length(here(lexer));
  const char *help = "outside strings and comments, write ASCII letters, digits and operators";
  for (int i = 0; i < COUNT_OF(foreign); i++)
    if (starts_with(here(lexer), foreign[i].text)) help = foreign[i].help;
  report(lexer->diagnostics, span_ahead(lexer, length), "unexpected character `%.*s`\nhelp: %s",
         length, here(lexer), help);
}

static Token read_token(const Lexer *lexer) {
  const char *text = here(lexer);
  if (*text == '\0') return (Token){.kind = TOKEN_END, .span = span_ahead(lexer, 0)};
  if (isdigit((unsigned char)text[*text == '.'])) return read_number(lexer);
  if (is_word_character(*text)) return read_word(lexer);
  if (*text == '"') return read_string(lexer);
  return read_punctuation(lexer);
}

Token lexer_next(Lexer *lexer) {
  bool starts_line = skip_space(lexer);
  Token token = read_token(lexer);
  token.starts_line = starts_line;
  lexer->position = token.span.end;
  return token;
}
