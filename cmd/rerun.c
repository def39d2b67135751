#include "cmd/rerun.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "cmd/fence.h"
#include "cmd/nfs_refresh.h"
#include "os/file.h"
#include "os/owned_folder.h"

enum { MAX_NAMES_SHOWN = 20 };

struct herd_rerun {
    herd_ctx *cx;
    const herd_msg *start;
    const char *log_path;
    double old_log_time; /* When the old log was last written, or 0. */
    double lost_start;   /* By the file server's clock, like the last. */
    herd_fence *fence;
};

herd_rerun *herd_rerun_new(herd_ctx *cx, const herd_msg *start, const char *log_path) {
    if (!*herd_msg_text(start, "rerun-of"))
        return NULL;
    herd_rerun *r = HERD_NEW(cx, herd_rerun, 1);
    *r = (herd_rerun){.cx = cx, .start = start, .log_path = log_path};
    const char *target = herd_follow_links(cx, log_path);
    struct stat old;
    if (target && stat(target, &old) == 0 && S_ISREG(old.st_mode) && unlink(target) == 0)
        r->old_log_time = herd_seconds(old.st_mtim);
    return r;
}

static bool contains(herd_strings list, const char *text) {
    HERD_EACH (each, list)
        if (!strcmp(*each, text))
            return true;
    return false;
}

/* A path that is the same for all the jobs of an array may be in use by the others. */
static herd_strings own_paths(const herd_rerun *r, herd_strings paths) {
    herd_strings shared = {0}, own = {0};
    if (herd_msg_int(r->start, "first") != herd_msg_int(r->start, "last"))
        shared = herd_paths_named(r->cx, r->log_path, herd_msg_text(r->start, "command"));
    HERD_EACH (path, paths)
        if (strcmp(*path, r->log_path) != 0 && !contains(shared, *path))
            *HERD_PUSH(r->cx, own) = *path;
    return own;
}

void herd_rerun_begin(herd_rerun *r, herd_job_log *log, herd_strings paths) {
    double age =
        herd_msg_number(r->start, "age") + herd_now() - herd_msg_number(r->start, "arrived");
    herd_job_log_note(log, "Run again because %s was lost", herd_msg_text(r->start, "rerun-of"));
    if (!herd_msg_int(r->start, "fence"))
        return;
    /* The time of that note is the server's present. */
    struct stat noted = {0};
    fsync(log->fd);
    fstat(log->fd, &noted);
    r->lost_start = herd_seconds(noted.st_mtim) - age;
    herd_strings folders = herd_folders_of(r->cx, paths);
    if (getenv(HERD_STAGING_FOLDER)) /* Herd's programs rename their outputs from there. */
        *HERD_PUSH(r->cx, folders) = getenv(HERD_STAGING_FOLDER);
    r->fence = herd_fence_begin(r->cx, &(herd_fence_options){
                                           .own = own_paths(r, paths),
                                           .folders = folders,
                                           .lost_start = r->lost_start,
                                           .repeat = herd_msg_int(r->start, "repeat"),
                                       });
}

static void add_names(herd_text *text, herd_strings names) {
    for (int i = 0; i < HERD_MIN(names.n, MAX_NAMES_SHOWN); i++)
        herd_text_printf(text, "%s, ", names.v[i]);
    if (names.n > MAX_NAMES_SHOWN)
        herd_text_printf(text, "%d more, ", names.n - MAX_NAMES_SHOWN);
}

const char *herd_rerun_end(herd_rerun *r, bool *exposed) {
    if (!r->fence)
        return NULL;
    herd_fence_result result = herd_fence_end(r->fence);
    *exposed = result.exposed && !herd_msg_int(r->start, "repeat");
    const char *pc = herd_msg_text(r->start, "rerun-of");
    herd_text text = herd_text_new(r->cx);
    herd_text_printf(&text, "%s may still deliver the lost attempt's writes. ", pc);
    if (result.linked.n) {
        herd_text_printf(&text, "Protected: ");
        add_names(&text, result.linked);
        herd_text_printf(&text, "by links to hidden files. ");
    }
    herd_text_printf(&text, "AT RISK, unless %s is restarted before it returns: ", pc);
    add_names(&text, result.at_risk);
    herd_text_printf(&text, "%sany file that the job writes and its command does not name",
                     result.at_risk.n ? "and " : "");
    return text.v;
}

/* An attempt that never opened its log may yet do so. */
void herd_rerun_protect_log(herd_rerun *r) {
    struct stat log;
    if (r->fence && r->old_log_time < r->lost_start && lstat(r->log_path, &log) == 0 &&
        S_ISREG(log.st_mode))
        herd_replace_by_link(r->cx, r->log_path, false);
}
