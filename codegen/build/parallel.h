// Independent pieces of slow compiling, on the cores that tfcc may use.
#pragma once

// Calls work(context, i) once for each i below the count, in any order, and waits for all.
void run_in_parallel(int count, void (*work)(void *context, int index), void *context);
