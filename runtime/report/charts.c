#include "runtime/report/charts.h"

#include "runtime/support/heap.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { WIDTH = 420, LEFT = 62, RIGHT = 14, TOP = 10, BOTTOM = 40 };
enum { MOST_POINTS = 1500, MOST_MARKED = 30, MOST_CLASSES = 25 };

void html_write_text(FILE *out, const char *text) {
  for (const char *c = text; *c; c++) {
    if (strchr("&<>\"'", *c))
      fprintf(out, "&#%d;", *c);
    else
      fputc(*c, out);
  }
}

typedef struct {
  double low, high; // of the values, or of their logarithms
  bool is_logarithmic, is_whole, has_levels;
  double from, to; // in the picture
} ChartAxis;

static ChartAxis empty_axis(double from, double to) {
  return (ChartAxis){.low = INFINITY, .high = -INFINITY, .from = from, .to = to};
}

static void axis_include(ChartAxis *axis, double value) {
  if (!isfinite(value)) return;
  axis->low = fmin(axis->low, value);
  axis->high = fmax(axis->high, value);
}

// A loss that falls through several decades shows its end only on a logarithmic scale.
static const double WIDE_RATIO = 100;

// The scale is logarithmic if its ends differ by more than that ratio.
static void axis_settle(ChartAxis *axis, double ratio) {
  if (axis->low > axis->high) axis->low = axis->high = 0;
  axis->is_logarithmic = axis->low > 0 && axis->high > ratio * axis->low;
  if (axis->is_logarithmic) axis->low = log10(axis->low), axis->high = log10(axis->high);
  double margin = (axis->high - axis->low) * 0.04;
  if (margin == 0) margin = axis->low == 0 ? 1 : fabs(axis->low) * 0.1;
  axis->low -= margin;
  axis->high += margin;
}

static double axis_place(const ChartAxis *axis, double value) {
  if (axis->is_logarithmic) value = log10(value);
  return axis->from + (value - axis->low) / (axis->high - axis->low) * (axis->to - axis->from);
}

// Ticks stand at multiples of 1, 2 or 5 times a power of ten.
static void draw_ticks(FILE *out, const ChartAxis *axis, const ChartAxis *across,
                       bool is_vertical) {
  double rough = (axis->high - axis->low) / 6;
  double power = pow(10, floor(log10(rough)));
  double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
  if (axis->is_logarithmic || axis->is_whole) step = fmax(step, 1);
  for (int64_t i = (int64_t)ceil(axis->low / step); (double)i * step <= axis->high; i++) {
    double value = axis->is_logarithmic ? pow(10, (double)i * step) : (double)i * step;
    double place = axis_place(axis, value);
    if (is_vertical)
      fprintf(out, "<path class=grid d='M%.0f %.1fH%.0f'/><text class=y x=%.0f y=%.1f>%g</text>",
              across->from, place, across->to, across->from - 7, place + 4, value);
    else
      fprintf(out, "<path class=grid d='M%.1f %.0fV%.0f'/><text x=%.1f y=%.0f>%g</text>", place,
              across->from, across->to, place, across->from + 16, value);
  }
}

static void draw_label(FILE *out, double x, double y, const char *text) {
  fprintf(out, "<text x=%.0f y=%.0f>", x, y);
  html_write_text(out, text);
  fputs("</text>", out);
}

static void begin_chart(FILE *out, const ChartAxis *x, const ChartAxis *y, const char *x_label) {
  fprintf(out, "<svg viewBox='0 0 %d %.0f' role=img>", WIDTH, y->from + BOTTOM);
  if (!x->has_levels) draw_ticks(out, x, y, false);
  draw_ticks(out, y, x, true);
  draw_label(out, (x->from + x->to) / 2, y->from + 34, x_label);
}

// Evenly spread over `count`, and ending with the last.
static int64_t sample(int64_t index, int64_t samples, int64_t count) {
  return samples == count ? index : index * (count - 1) / (samples - 1);
}

static void draw_curve(FILE *out, const ChartAxis *x, const ChartAxis *y, const Series *series,
                       int64_t epochs) {
  int64_t samples = epochs < MOST_POINTS ? epochs : MOST_POINTS;
  fprintf(out, "<g class=%s><polyline points='", series->held_out ? "validation" : "training");
  for (int64_t i = 0; i < samples; i++) {
    int64_t epoch = sample(i, samples, epochs);
    if (!isfinite(series->values[epoch])) continue;
    fprintf(out, "%.1f,%.1f ", axis_place(x, (double)epoch + 1),
            axis_place(y, series->values[epoch]));
  }
  fputs("'/>", out);
  for (int64_t epoch = 0; epochs <= MOST_MARKED && epoch < epochs; epoch++) {
    double value = series->values[epoch];
    if (!isfinite(value)) continue;
    fprintf(out, "<circle cx=%.1f cy=%.1f r=3><title>%g</title></circle>",
            axis_place(x, (double)epoch + 1), axis_place(y, value), value);
  }
  fputs("</g>", out);
}

// A line where each stage but the first begins.
static void draw_stages(FILE *out, const ChartAxis *x, const ChartAxis *y, const History *history) {
  for (int64_t epoch = 1; history->stages && epoch < history->epochs; epoch++) {
    if (history_stage(history, epoch) == history_stage(history, epoch - 1)) continue;
    double place = axis_place(x, (double)epoch + 0.5);
    fprintf(out, "<path class=diagonal d='M%.1f %.0fV%.0f'/><text x=%.1f y=%.0f>", place, y->from,
            y->to, place, y->to - 1);
    html_write_text(out, history_stage(history, epoch));
    fputs("</text>", out);
  }
}

void chart_curves(FILE *out, const History *history, const Series *training,
                  const Series *validation) {
  int64_t epochs = history->epochs;
  ChartAxis x = {
      .low = 1, .high = (double)epochs, .is_whole = true, .from = LEFT, .to = WIDTH - RIGHT};
  ChartAxis y = empty_axis(210, TOP);
  for (int64_t epoch = 0; epoch < epochs; epoch++) {
    axis_include(&y, training->values[epoch]);
    if (validation) axis_include(&y, validation->values[epoch]);
  }
  axis_settle(&x, INFINITY);
  axis_settle(&y, WIDE_RATIO);
  begin_chart(out, &x, &y, "epoch");
  draw_stages(out, &x, &y, history);
  draw_curve(out, &x, &y, training, epochs);
  if (validation) draw_curve(out, &x, &y, validation, epochs);
  fputs("</svg>\n", out);
}

void chart_dots(FILE *out, const DotChart *chart) {
  enum { MOST_LABELS = 8, DECADE = 10 };
  ChartAxis x = empty_axis(LEFT, WIDTH - RIGHT), y = empty_axis(210, TOP);
  for (const Dot *dot = chart->dots; dot < chart->dots + chart->count; dot++) {
    axis_include(&x, dot->x);
    axis_include(&y, dot->y);
  }
  x.has_levels = chart->levels != NULL;
  if (x.has_levels) x.low = -0.5, x.high = chart->level_count - 0.5;
  axis_settle(&x, chart->is_logarithmic ? DECADE : INFINITY);
  axis_settle(&y, DECADE); // or a few poor trials would flatten the good ones
  begin_chart(out, &x, &y, chart->label);
  for (int i = 0; chart->levels && i < chart->level_count;
       i += 1 + (chart->level_count - 1) / MOST_LABELS)
    draw_label(out, axis_place(&x, i), y.from + 16, chart->levels[i]);
  for (const Dot *dot = chart->dots; dot < chart->dots + chart->count; dot++)
    if (isfinite(dot->y))
      fprintf(out, "<circle class=%s cx=%.1f cy=%.1f r=3 />", dot->class, axis_place(&x, dot->x),
              axis_place(&y, dot->y));
  fputs("</svg>\n", out);
}

void chart_scatter(FILE *out, const Findings *findings) {
  int64_t count = findings->pair_count;
  int64_t samples = count < MOST_POINTS ? count : MOST_POINTS;
  ChartAxis x = empty_axis(LEFT, WIDTH - RIGHT);
  for (int64_t i = 0; i < count; i++) {
    axis_include(&x, findings->pairs[i].truth);
    axis_include(&x, findings->pairs[i].predicted);
  }
  axis_settle(&x, INFINITY);
  ChartAxis y = {.low = x.low, .high = x.high, .from = TOP + x.to - x.from, .to = TOP};
  begin_chart(out, &x, &y, "true");
  fprintf(out, "<text transform='translate(12 %.0f) rotate(-90)'>predicted</text>",
          (y.from + y.to) / 2);
  fprintf(out, "<path class=diagonal d='M%.0f %.0fL%.0f %.0f'/><g class=dots>", x.from, y.from,
          x.to, y.to);
  for (int64_t i = 0; i < samples; i++) {
    Pair pair = findings->pairs[sample(i, samples, count)];
    if (!isfinite(pair.predicted)) continue;
    fprintf(out, "<circle cx=%.1f cy=%.1f r=2 />", axis_place(&x, pair.truth),
            axis_place(&y, pair.predicted));
  }
  fputs("</g></svg>\n", out);
}

typedef struct {
  int64_t shown[MOST_CLASSES];
  int count;
  int64_t cells[MOST_CLASSES][MOST_CLASSES], totals[MOST_CLASSES];
} Confusion;

// Of too many classes, the most frequent are shown.
static void count_confusion(const Findings *findings, Confusion *confusion) {
  AUTO_FREE int64_t *frequency = heap_zeroed((size_t)findings->classes, sizeof *frequency);
  AUTO_FREE int *place = heap_zeroed((size_t)findings->classes, sizeof *place); // from 1
  for (int64_t i = 0; i < findings->pair_count; i++) frequency[(int64_t)findings->pairs[i].truth]++;
  for (int chosen = 0; chosen < MOST_CLASSES && chosen < findings->classes; chosen++) {
    int64_t best = 0;
    while (place[best]) best++;
    for (int64_t i = best; i < findings->classes; i++)
      if (!place[i] && frequency[i] > frequency[best]) best = i;
    place[best] = 1;
  }
  for (int64_t i = 0; i < findings->classes; i++) {
    if (!place[i]) continue;
    confusion->totals[confusion->count] = frequency[i];
    confusion->shown[confusion->count++] = i;
    place[i] = confusion->count;
  }
  for (int64_t i = 0; i < findings->pair_count; i++) {
    int row = place[(int64_t)findings->pairs[i].truth];
    int column = place[(int64_t)findings->pairs[i].predicted];
    if (row && column) confusion->cells[row - 1][column - 1]++;
  }
}

static void write_class(FILE *out, const Findings *findings, int64_t index) {
  const char *name =
      findings->classes_from ? dataset_class_name(findings->classes_from, index) : NULL;
  fputs("<th>", out);
  if (name)
    html_write_text(out, name);
  else
    fprintf(out, "%" PRId64, index);
}

void chart_confusion(FILE *out, const Findings *findings) {
  Confusion confusion = {0};
  count_confusion(findings, &confusion);
  fputs("<table class=confusion><tr><th>", out);
  for (int i = 0; i < confusion.count; i++) write_class(out, findings, confusion.shown[i]);
  for (int row = 0; row < confusion.count; row++) {
    fputs("\n<tr>", out);
    write_class(out, findings, confusion.shown[row]);
    for (int column = 0; column < confusion.count; column++) {
      int64_t count = confusion.cells[row][column];
      // The root keeps rare mistakes visible.
      double shade = count ? sqrt((double)count / (double)confusion.totals[row]) : 0;
      fprintf(out, "<td%s style='--shade:%.2f'>%" PRId64,
              count == 0    ? " class=none"
              : shade > 0.7 ? " class=full"
                            : "",
              shade, count);
    }
  }
  fputs("</table>\n", out);
  if (confusion.count < findings->classes)
    fprintf(out, "<p class=aside>The %d most frequent of %" PRId64 " classes.\n", confusion.count,
            findings->classes);
}
