// A GPU's schedule in words.
#include "codegen/schedule/choosing.h"
#include "ir/support/text.h"

#include <inttypes.h>

static void add_tiles(Text *text, const TiledSchedule *tiled) {
  text_add(text, "tiles of %d x %d x %d in %d stages by %s", tile_size(&tiled->tile, MATMUL_M),
           tile_size(&tiled->tile, MATMUL_N), tiled->k_tile, tiled->tile.stages,
           tiled->matrix ? number_name(tiled->matrix->operand) : "multiply-adds");
  if (tiled->matrix) text_add(text, " tensor cores");
}

const char *gpu_schedule_text(const Schedule *schedule) {
  Text text = {.arena = schedule->kernel->pool->arena};
  const DirectSchedule *direct = &schedule->direct;
  if (schedule->kind == SCHEDULE_TILED) {
    add_tiles(&text, &schedule->tiled);
  } else if (schedule->kind == SCHEDULE_SORTING) {
    text_add(&text, "a counting sort");
  } else {
    text_add(&text, "direct");
    if (direct->width > 1) text_add(&text, ", vector width %d", direct->width);
    if (direct->iterations > 1) text_add(&text, ", iterations %" PRId64, direct->iterations);
    if (direct->sharers > 1) text_add(&text, ", threads for each sum %" PRId64, direct->sharers);
  }
  if (schedule->split_k > 1) text_add(&text, ", split-K %" PRId64, schedule->split_k);
  if (!is_one_block(schedule->target))
    text_add(&text, ", blocks %" PRId64, blocks_for(schedule->count, schedule->kernel->usual_rows));
  return text_string(&text);
}
