#include "runtime/support/guest.h"

#include <locale.h>
#include <stdio.h>
#include <unistd.h>

static void (*on_giving_up)(const char *message);
static locale_t plain;

void guest_begin(void (*give_up)(const char *message)) {
  on_giving_up = give_up;
  plain = newlocale(LC_ALL_MASK, "C", NULL);
}

bool process_is_guest(void) {
  return on_giving_up != NULL;
}

void process_give_up(const char *message) {
  if (on_giving_up) on_giving_up(message);
  fprintf(stderr, "error: %s\n", message);
  _exit(1);
}

void thread_use_plain_numbers(void) {
  if (plain) uselocale(plain);
}
