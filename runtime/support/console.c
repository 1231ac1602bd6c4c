#include "runtime/support/console.h"

#include "runtime/support/clock.h"
#include "runtime/support/heap.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static const double REDRAW_SECONDS = 0.04;
enum { BAR_WIDTH = 30 };

Console console_open(bool json, bool silent) {
  const char *terminal = getenv("TERM");
  bool is_dumb = terminal && strcmp(terminal, "dumb") == 0;
  return (Console){.json = json,
                   .silent = silent,
                   .on_terminal = !silent && !json && !is_dumb && isatty(STDERR_FILENO)};
}

void console_clear(Console *console) {
  if (console->bar_is_shown && !console->listener) fputs("\r\033[K", stderr);
  console->bar_is_shown = false;
}

__attribute__((format(printf, 3, 0))) static void write_line(Console *console, FILE *out,
                                                             const char *format, va_list values) {
  if (console->silent) return;
  console_clear(console);
  if (console->listener) {
    HeapText text;
    vfprintf(heap_text_begin(&text), format, values);
    AUTO_FREE char *line = heap_text_end(&text);
    console->listener->hear(console->listener, out == stdout ? SAID_RESULT : SAID_NOTE, line);
    return;
  }
  vfprintf(out, format, values);
  fputc('\n', out);
  fflush(out);
}

void console_note(Console *console, const char *format, ...) {
  va_list values;
  va_start(values, format);
  write_line(console, stderr, format, values);
  va_end(values);
}

void console_result(Console *console, const char *format, ...) {
  va_list values;
  va_start(values, format);
  if (!console->json) write_line(console, stdout, format, values);
  va_end(values);
}

void console_event(Console *console, json_t *owned_event) {
  if (console->json && !console->silent) {
    AUTO_FREE char *text = json_print(owned_event, 0);
    if (text) puts(text);
    fflush(stdout);
  }
  if (console->listener) console->listener->take_event(console->listener, owned_event);
  json_decref(owned_event);
}

FILE *console_notes(const Console *console) {
  return console->silent ? NULL : console->listener ? console->listener->notes : stderr;
}

// "  2:05 left", once the pace has been seen for a second.
static Figure time_left(Console *console, int64_t done, int64_t total) {
  if (!console->bar_is_shown || total != console->bar_total || done < console->bar_first) {
    console->bar_began = seconds_now();
    console->bar_first = done;
    console->bar_total = total;
  }
  Figure figure = {""};
  double seconds = seconds_now() - console->bar_began;
  if (seconds < 1 || done == console->bar_first) return figure;
  double left = ceil(seconds * (double)(total - done) / (double)(done - console->bar_first));
  snprintf(figure.text, sizeof figure.text, "  %.0f:%02.0f left", floor(left / 60), fmod(left, 60));
  return figure;
}

void console_progress(Console *console, const char *label, int64_t done, int64_t total,
                      const double *loss) {
  if (!(console->on_terminal || console->listener) || seconds_now() < console->bar_is_due) return;
  console->bar_is_due = seconds_now() + REDRAW_SECONDS;
  double share = (double)done / (double)total;
  char bar[BAR_WIDTH + 1] = "";
  memset(bar, ' ', BAR_WIDTH);
  memset(bar, '=', (size_t)(share * BAR_WIDTH));
  char line[192];
  snprintf(line, sizeof line, "%s [%s] %3d%%%s%s%s", label, bar, (int)(share * 100),
           loss ? "  loss " : "", loss ? figure_of_metric(*loss).text : "",
           time_left(console, done, total).text);
  console->bar_is_shown = true;
  if (console->listener) {
    console->listener->hear(console->listener, SAID_PROGRESS, line);
    return;
  }
  // A line that wraps could not be drawn over.
  struct winsize window = {0};
  int columns =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
  fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
}

Figure figure_of_metric(double value) {
  Figure figure;
  if (value == 0 || (fabs(value) >= 1e-3 && fabs(value) < 1e6))
    snprintf(figure.text, sizeof figure.text, "%.4f", value);
  else
    snprintf(figure.text, sizeof figure.text, "%.3e", value);
  return figure;
}

static Figure three_digits(double value, const char *unit) {
  Figure figure;
  int decimals = (value < 99.95) + (value < 9.995);
  snprintf(figure.text, sizeof figure.text, "%.*f %s", decimals, value, unit);
  return figure;
}

Figure figure_of_seconds(double seconds) {
  if (seconds < 1e-3) return three_digits(seconds * 1e6, "us");
  return seconds < 1 ? three_digits(seconds * 1e3, "ms") : three_digits(seconds, "s");
}

Figure figure_of_bytes(double bytes) {
  static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
  int unit = 0;
  for (bytes /= 1024; bytes >= 1024 && unit < 3; unit++) bytes /= 1024;
  return three_digits(bytes, units[unit]);
}
