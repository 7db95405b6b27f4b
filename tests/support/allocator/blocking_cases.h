// The cases of allocation_cases in which GPU work waits for a later call of the program. Each
// deadlocks if boost makes that call wait for the GPU.
#pragma once

void test_oversized_allocation(void);
void test_allocation_until_failure(void);
void test_blocked_release(void);
void test_blocked_context(void);
