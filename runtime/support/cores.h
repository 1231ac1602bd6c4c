// How many cores the job may use.
#pragma once

// What the system enforces: the affinity mask and the control groups' quota.
int cores_available(void);
// What a scheduler says that it gave, which not every site enforces, or 0 outside a job.
int cores_scheduled(void);
// The smaller of the two.
int cores_granted(void);
