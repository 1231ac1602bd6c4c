#include "runtime/report/page.h"

#include "runtime/formats/file.h"
#include "runtime/report/charts.h"
#include "runtime/run/drawing.h"
#include "runtime/support/console.h"

#include <inttypes.h>
#include <stdlib.h>

static const char STYLE[] =
    ":root{color-scheme:light dark;--ink:#1c2330;--faint:#667085;--line:#e2e6ec;--paper:#fff;"
    "--blue:#2563c9;--orange:#d9730d}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e8ef;--faint:#98a2b3;--line:#2e3542;"
    "--paper:#14181f;--blue:#5b9bf5;--orange:#f5a04a}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:1100px;margin:24px auto;padding:0 20px}\n"
    "h1{margin:0}h2{font-size:17px;margin:22px 0 6px}.aside{color:var(--faint);margin:2px 0 8px}\n"
    ".tiles{display:flex;flex-wrap:wrap;gap:12px;margin:14px 0}.tiles div{border:1px solid "
    "var(--line);border-radius:8px;padding:8px 16px;color:var(--faint)}"
    ".tiles b{display:block;font-size:22px;color:var(--ink)}\n"
    "main{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(440px,100%),1fr));"
    "gap:0 40px}section{overflow-x:auto}svg{width:100%;max-width:520px}\n"
    "text{font-size:11px;fill:var(--faint);text-anchor:middle}text.y{text-anchor:end}"
    ".grid{stroke:var(--line)}.diagonal{stroke:var(--faint);stroke-dasharray:4}\n"
    ".training,.dots{color:var(--blue)}.validation{color:var(--orange)}.dots{opacity:.5}"
    ".halved{color:var(--faint)}circle.halved{opacity:.4}"
    "polyline{fill:none;stroke:currentColor;stroke-width:2}circle{fill:currentColor}"
    "h2 span{font-size:13px;font-weight:400;margin-left:12px}\n"
    "table{border-collapse:collapse;width:100%;font-size:13px;font-variant-numeric:tabular-nums}"
    "td,th{padding:3px 6px;text-align:right}th{color:var(--faint);font-weight:500}\n"
    ".list td{border-top:1px solid var(--line)}.list tr>:first-child{text-align:left;"
    "overflow-wrap:anywhere}.list td+td{white-space:nowrap}"
    ".bar{height:9px;background:var(--blue);border-radius:2px}\n"
    ".confusion td,.confusion th{text-align:center}"
    ".confusion td{background:rgb(37 99 201/var(--shade))}.full{color:#fff}"
    ".none{color:var(--line)}\n"
    "img{width:100%;max-width:520px;max-height:320px;object-fit:contain;object-position:left;"
    "image-rendering:pixelated}\n"
    "pre{font-size:13px;overflow-x:auto;margin:0}";

void page_begin(FILE *out, const char *title) {
  fputs("<!doctype html>\n<html lang=en><meta charset=utf-8>"
        "<meta name=viewport content='width=device-width'>\n<title>",
        out);
  html_write_text(out, title);
  fprintf(out, "</title>\n<style>%s</style>\n<h1>", STYLE);
  html_write_text(out, title);
  fputs("</h1>\n", out);
}

static void write_heading(FILE *out, const TfccProgram *program, const json_t *record) {
  page_begin(out, program->name);
  int64_t epochs = json_integer_at(record, "epochs_done");
  fprintf(out, "<p class=aside>The run %s after %" PRId64 " epoch%s and %s on ",
          json_text_at(record, "status"), epochs, plural(epochs),
          figure_of_seconds(json_number_value(json_object_get(record, "seconds"))).text);
  html_write_text(out, json_text_at(record, "hardware"));
  fputs(".\n", out);
}

void page_write_tile(FILE *out, const char *prefix, const char *name, double value) {
  fprintf(out, "<div><b>%s</b>%s", figure_of_metric(value).text, prefix);
  html_write_text(out, name);
  fputs("</div>", out);
}

// The figures on the test rows, and those of the epoch whose weights were kept.
static void write_tiles(FILE *out, const json_t *record, const History *history,
                        const Findings *findings) {
  fputs("<div class=tiles>", out);
  FOR_EACH_MEMBER (member, findings->evaluation)
    if (json_is_real(member.value))
      page_write_tile(out, "test ", member.key, json_real_value(member.value));
  int64_t best = json_integer_at(record, "best_epoch");
  int64_t epoch = best > 0 && best <= history->epochs ? best : history->epochs;
  for (int i = 0; epoch > 0 && i < history->count; i++)
    if (strcmp(history->series[i].name, LEARNING_RATE) != 0 &&
        history_has(history, &history->series[i], epoch - 1))
      page_write_tile(out, "", history->series[i].name, history->series[i].values[epoch - 1]);
  fputs("</div>\n", out);
}

static bool is_constant(const Series *series, int64_t epochs) {
  for (int64_t epoch = 1; epoch < epochs; epoch++)
    if (series->values[epoch] != series->values[0]) return false;
  return true;
}

static void write_curves(FILE *out, const History *history) {
  const Series *end = history->series + history->count;
  for (const Series *series = history->series + (history->stages != NULL);
       history->epochs > 0 && series < end; series++) {
    bool is_rate = strcmp(series->name, LEARNING_RATE) == 0;
    if (series->held_out || (is_rate && is_constant(series, history->epochs))) continue;
    const Series *twin = series + 1;
    while (twin < end && (!twin->held_out || strcmp(series_output(twin), series->name) != 0))
      twin++;
    fputs("<section><h2>", out);
    html_write_text(out, series->name);
    if (twin < end)
      fputs("<span class=training>training</span><span class=validation>validation</span>", out);
    fputs("</h2>", out);
    chart_curves(out, history, series, twin < end ? twin : NULL);
    fputs("</section>\n", out);
  }
}

static void write_base64(FILE *out, const unsigned char *bytes, size_t size) {
  static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (size_t first = 0; first < size; first += 3) {
    unsigned bits = 0;
    for (size_t i = first; i < first + 3; i++) bits = bits << 8 | (i < size ? bytes[i] : 0);
    for (size_t i = 0; i < 4; i++)
      fputc(first + i <= size ? DIGITS[bits >> (18 - 6 * i) & 63] : '=', out);
  }
}

static void write_pictures(FILE *out, const Variables *pictures) {
  for (int i = 0; pictures && i < pictures->program->variable_count; i++) {
    if (!pictures->values[i]) continue;
    Drawing drawing = drawing_make(&pictures->program->variables[i].tensor, pictures->values[i]);
    fputs("<section><h2>", out);
    html_write_text(out, drawing.name);
    fprintf(out,
            "</h2><p class=aside>From %.4g to %.4g.</p><img alt='' src='data:image/png;base64,",
            drawing.low, drawing.high);
    write_base64(out, (const unsigned char *)drawing.png, drawing.size);
    fputs("'></section>\n", out);
    free(drawing.png);
  }
}

static void write_pairs(FILE *out, const Findings *findings) {
  if (findings->pair_count == 0) return;
  fprintf(out, "<section><h2>%s</h2><p class=aside>On %" PRId64 " %s row%s.%s</p>\n",
          findings->classes ? "Confusion matrix" : "Predicted against true", findings->rows,
          findings->split, plural(findings->rows),
          findings->classes ? " True classes go down, predicted ones across." : "");
  if (findings->classes)
    chart_confusion(out, findings);
  else
    chart_scatter(out, findings);
  fputs("</section>\n", out);
}

static void write_layers(FILE *out, const TfccProgram *program) {
  if (program->part_count == 0) return;
  fputs("<section><h2>Layers</h2><table class=list>"
        "<tr><th>name<th>output<th>parameters<th>FLOPs an example",
        out);
  for (const TfccPart *part = program->parts; part < program->parts + program->part_count; part++) {
    fputs("\n<tr><td>", out);
    html_write_text(out, part->name);
    fputs("<td>", out);
    html_write_text(out, part->output);
    fprintf(out, "<td>%" PRId64 "<td>%.0f", part->parameters, part->flops);
  }
  fputs("</table></section>\n", out);
}

static void write_kernels(FILE *out, const Profile *profile) {
  if (profile->seconds <= 0) return;
  fputs("<section><h2>Kernel times in one step</h2><table class=list>"
        "<tr><th>kernel<th>time<th>GFLOP/s<th style='width:25%'>share",
        out);
  for (int i = 0; i < profile->count; i++) {
    const KernelTime *kernel = &profile->kernels[i];
    fputs("\n<tr><td>", out);
    html_write_text(out, kernel->name);
    fprintf(out, "<td>%s<td>%.1f<td><div class=bar style='width:%.1f%%'></div>",
            figure_of_seconds(kernel->seconds).text, gigaflops(kernel->flops, kernel->seconds),
            100 * kernel->seconds / profile->seconds);
  }
  fputs("</table></section>\n", out);
}

static void write_value(FILE *out, const json_t *value) {
  AUTO_FREE char *text = json_is_string(value) ? NULL : json_print(value, JSON_ENCODE_ANY);
  html_write_text(out, text ? text : json_string_value(value));
}

static void write_assignments(FILE *out, const char *prefix, const json_t *values) {
  FOR_EACH_MEMBER (member, values) {
    fputs(prefix, out);
    html_write_text(out, member.key);
    fputc('=', out);
    write_value(out, member.value);
    fputc('\n', out);
  }
}

static void write_list(FILE *out, const char *label, const json_t *items) {
  for (size_t i = 0; i < json_array_size(items); i++) {
    fputs(i ? ", " : label, out);
    write_value(out, json_array_get(items, i));
  }
  if (json_array_size(items)) fputc('\n', out);
}

// The source and the command do not show -D values, nor what the first weights brought.
static void write_settings(FILE *out, const json_t *record) {
  const json_t *definition = json_object_get(record, "definition");
  const json_t *schema = json_object_get(record, "schema");
  fputs("<h2>Settings</h2><pre>", out);
  write_assignments(out, "-D ", json_object_get(record, "defines"));
  write_assignments(out, "--", json_object_get(definition, "options"));
  fprintf(out, "--seed=%" PRId64 "\n", json_integer_at(definition, "seed"));
  write_list(out, "features: ", json_object_get(json_object_get(schema, "features"), "names"));
  write_list(out, "target: ", json_object_get(json_object_get(schema, "target"), "names"));
  write_list(out, "classes: ", json_object_get(schema, "classes"));
  fputs("</pre>\n", out);
}

static void write_source(FILE *out, const TfccProgram *program, const json_t *record) {
  fputs("<h2>Command</h2><pre>", out);
  html_write_text(out, json_text_at(record, "command"));
  fputs("</pre>\n<h2>Model</h2><pre>", out);
  html_write_text(out, program->source);
  fputs("</pre>\n</html>\n", out);
}

bool page_write(const char *path, const TfccProgram *program, const json_t *record,
                const History *history, const Findings *findings, Error *error) {
  Replacement file;
  if (!replacement_begin(&file, path, error)) return false;
  FILE *out = file.stream;
  write_heading(out, program, record);
  write_tiles(out, record, history, findings);
  fputs("<main>\n", out);
  write_curves(out, history);
  write_pictures(out, findings->pictures);
  write_pairs(out, findings);
  write_kernels(out, &findings->profile);
  write_layers(out, program);
  fputs("</main>\n", out);
  write_settings(out, record);
  write_source(out, program, record);
  return replacement_commit(&file, error);
}
