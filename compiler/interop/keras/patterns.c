#include "compiler/interop/keras/patterns.h"

// Without an arrow, the result has the letters that stand only once, in the order of their codes.
static const char *with_result(Arena *arena, const char *subscripts) {
  if (strstr(subscripts, "->")) return subscripts;
  Text text = {.arena = arena};
  text_add(&text, "%s->%s", subscripts, strchr(subscripts, '.') ? "..." : "");
  for (int letter = 'A'; letter <= 'z'; letter++) {
    const char *first = strchr(subscripts, letter);
    if (first && first == strrchr(subscripts, letter)) text_add(&text, "%c", letter);
  }
  return text_string(&text);
}

const char *subscripts_for_example(const Phrase *phrase, const char *subscripts, unsigned batched) {
  subscripts = with_result(phrase->keras->arena, subscripts);
  const char *result = strstr(subscripts, "->") + 2;
  char batch = result[strspn(result, " ")];
  Text text = {.arena = phrase->keras->arena};
  bool fits = batch, is_first = true;
  for (const char *at = subscripts; *at; at++) {
    if (*at == ' ') continue;
    bool is_due = is_first && batched & 1;
    fits &= batch == '.' ? !is_due || *at == '.' : is_due == (*at == batch);
    if (*at != batch || batch == '.') text_add(&text, "%c", *at);
    is_first = *at == ',' || *at == '>';
    if (is_first) batched = *at == '>' ? 1 : batched >> 1;
  }
  if (!fits)
    import_refuse(phrase->keras->import, phrase->place, "its equation %s works across the batch",
                  subscripts);
  return text_string(&text);
}

// One side of a pattern, as a list of names for each axis.
static json_t *axes_in(const Keras *keras, const char *at, const char *end) {
  json_t *axes = keep(keras, json_array()), *axis = NULL;
  for (bool in_group = false; at < end; at++) {
    int length = (int)strcspn(at, " ()-");
    if (*at == '(' || (length && !in_group)) json_array_append_new(axes, axis = json_array());
    if (*at == '(' || *at == ')') in_group = *at == '(';
    if (!length) continue;
    json_array_append_new(axis, json_stringn(at, (size_t)length));
    at += length - 1;
  }
  return axes;
}

void rearrangement_read(const Phrase *phrase, json_t *values) {
  const Keras *keras = phrase->keras;
  rename_key(values, "pattern", "parts");
  const char *pattern = arena_format(keras->arena, "%s", json_text_at(values, "parts")),
             *arrow = strstr(pattern, "->");
  json_t *parts = axes_in(keras, pattern, arrow ? arrow : pattern);
  json_t *groups = axes_in(keras, arrow ? arrow + 2 : pattern, strchr(pattern, '\0'));
  if (json_array_size(json_array_get(parts, 0)) != 1 ||
      !json_equal(json_array_get(parts, 0), json_array_get(groups, 0)))
    import_refuse(keras->import, phrase->place, "its pattern %s works across the batch", pattern);
  json_t *numbers = keep(keras, json_object()); // of the parts, by name
  json_t *sides[] = {parts, groups};
  for (int side = 0; side < 2; side++) {
    json_array_remove(sides[side], 0);
    for (size_t a = 0; a < json_array_size(sides[side]); a++) {
      json_t *axis = json_array_get(sides[side], a);
      for (size_t i = 0; i < json_array_size(axis); i++) {
        const char *name = json_string_value(json_array_get(axis, i));
        if (!side)
          json_object_set_new(numbers, name, json_integer((json_int_t)json_object_size(numbers)));
        const json_t *number = json_object_get(side ? numbers : values, name);
        json_array_set_new(axis, i,
                           json_integer(json_is_integer(number) ? json_integer_value(number) : -1));
      }
    }
  }
  FOR_EACH_MEMBER (member, numbers)
    if (json_is_integer(json_object_get(values, member.key))) json_object_del(values, member.key);
  json_object_set(values, "parts", parts);
  json_object_set(values, "groups", groups);
}
