#include "runtime/device/layout.h"

#include "runtime/support/tensor.h"

#include <string.h>

// In bytes. A tensor without panels is one panel as wide as itself.
typedef struct {
  int64_t lines, width, panel, pitch;
} Grid;

static Grid grid_of(const TfccTensor *tensor, TfccLayout layout) {
  int64_t size = tensor_size(tensor);
  if (size == 0) return (Grid){.panel = 1};
  int64_t element = tensor_bytes(tensor) / size;
  int64_t columns = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
  int64_t pitch = layout.pitch > columns ? layout.pitch : columns;
  return (Grid){.lines = size / columns,
                .width = columns * element,
                .panel = (layout.panel ? layout.panel : columns) * element,
                .pitch = (layout.panel ? layout.panel : pitch) * element};
}

static void copy(Grid grid, const char *from, char *to, bool storing, LayoutPart part) {
  int64_t first = grid.lines * part.index / part.count,
          end = grid.lines * (part.index + 1) / part.count;
  for (int64_t start = 0; start < grid.width; start += grid.panel) {
    size_t run = (size_t)(grid.width - start < grid.panel ? grid.width - start : grid.panel);
    int64_t stored = (start / grid.panel * grid.lines + first) * grid.pitch;
    for (int64_t line = first; line < end; line++, stored += grid.pitch) {
      int64_t logical = line * grid.width + start;
      memcpy(to + (storing ? stored : logical), from + (storing ? logical : stored), run);
    }
  }
}

void layout_store(const TfccTensor *tensor, TfccLayout layout, const void *logical, void *stored,
                  LayoutPart part) {
  copy(grid_of(tensor, layout), logical, stored, true, part);
}

void layout_load(const TfccTensor *tensor, TfccLayout layout, const void *stored, void *logical,
                 LayoutPart part) {
  copy(grid_of(tensor, layout), stored, logical, false, part);
}
