/* Assigning jobs to workers, by their speed and by the archives that their PCs have cached. */
#include "tests/support/unit.h"

#include "steps/train/assign.h"

enum { PCS = 3, WORKERS = 2 * PCS, ARCHIVES = 29 };

static herd_host_cache *new_host_cache(herd_ctx *cx) {
    herd_host_cache *host_cache = HERD_NEW(cx, herd_host_cache, 1);
    host_cache->holds = HERD_NEW(cx, bool, ARCHIVES + 1);
    return host_cache;
}

static void a_worker_twice_as_fast_gets_twice_the_jobs(void **state) {
    herd_host_cache *host_cache = new_host_cache(*state);
    const int *assigned =
        herd_assign_jobs(*state, (herd_worker_speed[]){{host_cache, 2}, {host_cache, 1}}, 2,
                         (int[]){1, 2, 3, 4, 5, 6}, 6, 0);
    int fast = 0;
    for (int job = 0; job < 6; job++)
        fast += assigned[job];
    assert_int_equal(fast, 4);
}

static void a_job_waits_for_its_archives_pc_only_while_that_is_cheaper(void **state) {
    for (int fetch = 1; fetch <= 3; fetch += 2) {
        herd_worker_speed speeds[] = {{new_host_cache(*state), 2}, {new_host_cache(*state), 2}};
        herd_host_cache_add(speeds[0].host_cache, 1);
        herd_host_cache_add(speeds[0].host_cache, 2);
        const int *assigned = herd_assign_jobs(*state, speeds, 2, (int[]){1, 2}, 2, fetch);
        assert_int_equal(assigned[0] + assigned[1], fetch < 2);
    }
}

/* Jobs of 2 s on archives that take 10 s to cross, each read 24 times, as the driver assigns
 * them. */
static void on_equal_pcs_an_archive_is_seldom_cached_twice(void **state) {
    enum { READS = 24, PLANNED = READS * ARCHIVES };
    herd_worker_speed speeds[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        speeds[i] =
            (herd_worker_speed){i % 2 ? speeds[i - 1].host_cache : new_host_cache(*state), 2};
    for (int done = 0, jobs; done < PLANNED; done += jobs) {
        int archives[8];
        jobs = 3 + 6 * done / PLANNED;
        for (int job = 0; job < jobs; job++)
            archives[job] = (done + job) % ARCHIVES + 1;
        herd_assign_jobs(*state, speeds, WORKERS, archives, jobs,
                         10.0 * ARCHIVES / (PLANNED - done));
    }
    int copies = 0;
    for (int i = 0; i < WORKERS; i += 2)
        copies += speeds[i].host_cache->held;
    assert_in_range(copies, ARCHIVES, 13 * ARCHIVES / 10);
}

RUN_TESTS(TEST(a_worker_twice_as_fast_gets_twice_the_jobs),
          TEST(a_job_waits_for_its_archives_pc_only_while_that_is_cheaper),
          TEST(on_equal_pcs_an_archive_is_seldom_cached_twice))
