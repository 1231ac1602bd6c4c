// Whether the commands run inside a host language, whose process is not ours. They then leave its
// signals alone, and never end it.
#pragma once

#include <stdbool.h>

// For good. `give_up` gets the messages of process_give_up, and returns only to end the process.
void guest_begin(void (*give_up)(const char *message));
bool process_is_guest(void);

// For a fault after which this thread cannot go on. No exit handler runs.
_Noreturn void process_give_up(const char *message);

// For the start of a thread that reads or writes numbers, since a host may have set another locale.
void thread_use_plain_numbers(void);
