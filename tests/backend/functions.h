// Every elementwise function of the library, and its derivative, over the whole range of f32,
// against the C library in double.
#pragma once

#include "runtime/device/device.h"

// A model that computes them all.
const char *functions_source(void);
// Fails the test for each function that the device, which runs that model, gets wrong.
void check_functions(const TfccProgram *program, Device *device, const char *label);
