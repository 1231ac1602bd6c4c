#include "runtime/report/comparison.h"

#include "runtime/formats/file.h"
#include "runtime/report/charts.h"
#include "runtime/report/page.h"
#include "runtime/support/console.h"

#include <string.h>
#include <unistd.h>

static const char MARK[] = "<!-- tfcc compare -->\n";
static const char *const DEVICES[] = {"CPU", "GPU"};

double share_of_peak(const Comparison *comparison, int device, const KernelTime *kernel) {
  const GpuPeaks *peaks = &comparison->gpu_peaks;
  double peak = device == ON_CPU            ? comparison->cpu_peak
                : kernel->uses_tensor_cores ? peaks->tensor_cores
                                            : peaks->multiply_adds;
  return kernel->seconds > 0 && peak > 0 ? kernel->flops / kernel->seconds / peak : 0;
}

static void write_name(FILE *out, const char *name) {
  fputs("\n<tr><td>", out);
  html_write_text(out, name);
}

static void write_time(FILE *out, double seconds) {
  fprintf(out, "<td>%s", seconds > 0 ? figure_of_seconds(seconds).text : "-");
}

static void write_share(FILE *out, double share) {
  fprintf(out, "<td>%.1f%%<td style='width:12%%'><div class=bar style='width:%.1f%%'></div>",
          100 * share, 100 * fmin(share, 1));
}

static void write_parts(FILE *out, const Comparison *comparison) {
  fputs("<h2>Layers</h2><p class=aside>Each kernel is timed alone, so on the GPU its time includes "
        "a launch.</p><table class=list><tr><th>part<th>CPU<th>GPU<th>speed-up<th>largest error",
        out);
  for (int i = 0; i < comparison->part_count; i++) {
    const ComparedPart *part = &comparison->parts[i];
    write_name(out, part->name);
    for (int device = ON_CPU; device <= ON_GPU; device++) write_time(out, part->seconds[device]);
    if (part->seconds[ON_CPU] > 0 && part->seconds[ON_GPU] > 0)
      fprintf(out, "<td>%.3gx<td>%.1e", part->seconds[ON_CPU] / part->seconds[ON_GPU], part->error);
    else
      fputs("<td>-<td>-", out);
  }
  fputs("</table>\n", out);
}

static void write_kernels(FILE *out, const Comparison *comparison, int device) {
  const GpuPeaks *peaks = &comparison->gpu_peaks;
  bool has_bytes = device == ON_GPU && peaks->bytes_per_second > 0;
  fprintf(out, "<section><h2>Kernels on the %s</h2><p class=aside>", DEVICES[device]);
  html_write_text(out, comparison->descriptions[device]);
  fprintf(out, ". The measured peak is %.3g GFLOP/s",
          1e-9 * (device == ON_CPU ? comparison->cpu_peak : peaks->multiply_adds));
  if (device == ON_GPU && peaks->tensor_cores > 0)
    fprintf(out, ", or %.3g for kernels on tensor cores", 1e-9 * peaks->tensor_cores);
  if (has_bytes) fprintf(out, ". The memory is rated at %.0f GB/s", 1e-9 * peaks->bytes_per_second);
  fprintf(out, ".</p><table class=list><tr><th>kernel<th>time<th colspan=2>of the peak%s",
          has_bytes ? "<th colspan=2>of the memory's rate" : "");
  const Profile *profile = comparison->profiles[device];
  for (const KernelTime *kernel = profile->kernels; kernel < profile->kernels + profile->count;
       kernel++) {
    write_name(out, kernel->name);
    write_time(out, kernel->seconds);
    write_share(out, share_of_peak(comparison, device, kernel));
    if (has_bytes)
      write_share(out, kernel->bytes / fmax(kernel->seconds, 1e-9) / peaks->bytes_per_second);
  }
  fputs("</table></section>\n", out);
}

bool comparison_may_replace(const char *path, Error *error) {
  AUTO(buffer_free) HostBuffer file = {0};
  if (!file_refuse_link(path, error)) return false;
  if (access(path, F_OK) != 0) return true;
  if (!file_map(path, &file, error)) return false;
  Bytes bytes = buffer_bytes(&file);
  return (bytes.size && memmem(bytes.data, bytes.size, MARK, strlen(MARK))) ||
         FAIL(error, "%s is not an earlier comparison", path);
}

bool comparison_write(const char *path, const char *name, const Comparison *comparison,
                      Error *error) {
  Replacement file;
  if (!replacement_begin(&file, path, error)) return false;
  FILE *out = file.stream;
  const double *seconds = comparison->step_seconds;
  page_begin(out, name);
  fputs(MARK, out);
  fputs("<div class=tiles>", out);
  for (int device = ON_CPU; device <= ON_GPU; device++)
    fprintf(out, "<div><b>%s</b>a step on the %s</div>", figure_of_seconds(seconds[device]).text,
            DEVICES[device]);
  fprintf(out, "<div><b>%.3gx</b>speed-up</div></div>\n", seconds[ON_CPU] / seconds[ON_GPU]);
  write_parts(out, comparison);
  fputs("<main>\n", out);
  for (int device = ON_CPU; device <= ON_GPU; device++) write_kernels(out, comparison, device);
  fputs("</main>\n</html>\n", out);
  return replacement_commit(&file, error);
}
