#include "tests/cluster/isolation.h"
#include "tests/support/classifier.h"

TestSuite(endurance, WITH_CLASSIFIER);

Test(endurance, a_hundred_random_stops_change_nothing) {
  assert_stops_change_nothing(100);
}

// The disk fills at every file of a save in turn.
Test(endurance, a_full_disk) {
  isolate();
  must_run("mkdir disk && mount -t tmpfs -o size=400k none disk && ./net --out steady --epochs 5");
  int failures = 0;
  for (int room = 0; room <= 48; room += 4) {
    must_run("rm -rf disk/* && ./net --out disk/run");
    run_command("cat /dev/zero > disk/filler; truncate -s -%dK disk/filler", room);
    Outcome outcome = run_command("./net --out disk/run --epochs 5");
    failures += outcome.status != 0;
    if (outcome.status != 0) assert_failure(outcome, 1, "No space left on device");
    must_run("./net evaluate --weights disk/run/weights.safetensors");
    must_run("rm disk/filler && ./net --out disk/run --epochs 5");
    cr_assert(same_bytes("disk/run/weights.safetensors", "steady/weights.safetensors"));
    cr_assert(same_bytes("disk/run/history.csv", "steady/history.csv"));
    cr_assert_str_eq(must_run("ls -A disk/run"), must_run("ls -A steady"));
  }
  cr_assert_geq(failures, 3);
  must_run("umount disk");
}
