#include "steps/report/log_file.h"

#include <dirent.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "io/in.h"

const char *herd_read_log_file(herd_ctx *cx, const char *path) {
    herd_ctx *attempt = herd_ctx_new(NULL);
    size_t size = 0;
    const char *bytes = herd_read_rest(herd_in_open_raw(attempt, path), &size);
    size = herd_error(attempt) ? 0 : size;
    char *text = HERD_NEW(cx, char, size + 1);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)(bytes[i] ? bytes[i] : '\n');
    herd_ctx_free(attempt);
    return text;
}

herd_strings herd_names_in(herd_ctx *cx, const char *folder, const char *pattern) {
    herd_strings names = {0};
    struct dirent **entries = NULL;
    for (int i = 0, count = scandir(folder, &entries, NULL, versionsort); i < count; i++) {
        if (fnmatch(pattern, entries[i]->d_name, FNM_EXTMATCH) == 0)
            *HERD_PUSH(cx, names) = herd_strdup(cx, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return names;
}

double herd_number_after(const char *text, const char *words) {
    const char *last = NULL;
    for (const char *at = text; at && (at = strstr(at, words)); at++)
        last = at + strlen(words);
    char *end;
    double value = last ? strtod(last, &end) : NAN;
    return last && end != last && isfinite(value) ? value : NAN;
}

/* The log gives the start as `date` prints it in the C locale. */
double herd_log_start(const char *text) {
    struct tm parts = {0};
    const char *at = strstr(text, "# Started at ");
    at = at ? strptime(at + strlen("# Started at "), "%a %b %d %H:%M:%S ", &parts) : NULL;
    return at && strptime(at + strcspn(at, " "), " %Y", &parts) ? (double)timegm(&parts) : NAN;
}
