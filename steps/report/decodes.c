#include "steps/report/decodes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/file.h"
#include "steps/report/log_file.h"
#include "steps/report/phases.h"

/* compute-wer marks a result for which some utterances had no hypothesis. That is no score. */
static double compute_wer_percent(const char *text) {
    return strstr(text, "[PARTIAL]") ? NAN : herd_number_after(text, "%WER ");
}

/* sclite's row is `| Sum/Avg | sentences words | correct sub del ins errors ...`. */
static double sclite_percent(herd_ctx *cx, const char *text) {
    enum { RATES = 2, ERRORS = 4 };
    const char *row = strstr(text, "Sum/Avg");
    herd_strings cells = herd_split(cx, row ? herd_strndup(cx, row, strcspn(row, "\n")) : "", "|");
    char *at = cells.n > RATES ? (char *)cells.v[RATES] : "", *end = NULL;
    double value = NAN;
    for (int i = 0; i <= ERRORS; i++, at = end) {
        value = strtod(at, &end);
        if (end == at)
            return NAN;
    }
    return value;
}

static void keep_best(herd_ctx *cx, herd_decodes *all, herd_decode found) {
    if (!isfinite(found.percent))
        return;
    HERD_EACH (known, *all)
        if (known->folder == found.folder && !strcmp(known->measure, found.measure)) {
            *known = found.percent < known->percent ? found : *known;
            return;
        }
    *HERD_PUSH(cx, *all) = found;
}

static void read_folder(herd_ctx *cx, herd_decodes *all, const char *folder) {
    herd_decode found = {.folder = folder,
                         .seconds = herd_seconds_of_logs(cx, herd_format(cx, "%s/log", folder))};
    int before = all->n;
    herd_strings names = herd_names_in(cx, folder, "[wc]er_*");
    HERD_EACH (name, names) {
        found.measure = **name == 'w' ? "WER" : "CER";
        found.file = *name;
        found.percent =
            compute_wer_percent(herd_read_log_file(cx, herd_format(cx, "%s/%s", folder, *name)));
        keep_best(cx, all, found);
    }
    herd_strings weights = herd_names_in(cx, folder, "score_*");
    HERD_EACH (weight, weights) {
        names = herd_names_in(cx, herd_format(cx, "%s/%s", folder, *weight), "*.sys");
        HERD_EACH (name, names) {
            found.measure = *name;
            found.file = herd_format(cx, "%s/%s", *weight, *name);
            found.percent = sclite_percent(
                cx, herd_read_log_file(cx, herd_format(cx, "%s/%s", folder, found.file)));
            keep_best(cx, all, found);
        }
    }
    if (all->n == before)
        *HERD_PUSH(cx, *all) =
            (herd_decode){.folder = folder, .percent = NAN, .seconds = found.seconds};
}

herd_decodes herd_decodes_read(herd_ctx *cx, const char *dir) {
    herd_decodes all = {0};
    int length = (int)strlen(dir);
    while (length > 1 && dir[length - 1] == '/')
        length--;
    for (int online = 0; online < 2; online++) {
        const char *top = herd_format(cx, "%.*s%s", length, dir, online ? "_online" : "");
        herd_strings names = herd_names_in(cx, top, "decode*");
        HERD_EACH (name, names)
            if (herd_exists(herd_format(cx, "%s/%s/.", top, *name))) /* It is a folder. */
                read_folder(cx, &all, herd_format(cx, "%s/%s", top, *name));
    }
    return all;
}
