#include "steps/train/state_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "os/file.h"
#include "steps/config/shell_utils.h"

enum { FORMAT = 2 };
#define INPUT_PREFIX "input."
#define REMEDY "Remove it, and give --stage to go on from a model that exists"

const char *herd_state_file_setting(const herd_state_file *file, const char *setting) {
    size_t length = strcspn(setting, "=");
    HERD_EACH (line, file->settings)
        if (!strncmp(*line, setting, length) && (*line)[length] == '=')
            return *line + length + 1;
    return NULL;
}

const herd_fingerprint *herd_state_file_input(const herd_state_file *file, const char *key) {
    HERD_EACH (input, file->inputs)
        if (!strcmp(input->key, key))
            return &input->print;
    return NULL;
}

static int number(herd_ctx *cx, const char *path, const herd_state_file *file, const char *name) {
    const char *text = herd_state_file_setting(file, name);
    int value = 0;
    if (!text || !herd_parse_int(text, &value))
        herd_fail(cx, "%s is damaged: it has no number for '%s'. " REMEDY, path, name);
    return value;
}

static herd_input parse_input(herd_ctx *cx, const char *path, const char *line) {
    herd_strings fields = herd_split(cx, line + strlen(INPUT_PREFIX), "= ");
    uint64_t values[3] = {0};
    bool valid = fields.n == HERD_LEN(values) + 1;
    for (int i = 0; valid && i < HERD_LEN(values); i++) {
        char *end;
        values[i] = strtoull(fields.v[i + 1], &end, i ? 16 : 10);
        valid = end > fields.v[i + 1] && !*end;
    }
    if (!valid)
        herd_fail(cx, "%s is damaged: it has the line '%.100s'. " REMEDY, path, line);
    return (herd_input){.key = fields.v[0], .print = {(int64_t)values[0], values[1], values[2]}};
}

herd_state_file herd_state_file_read(herd_ctx *cx, const char *path) {
    herd_state_file file = {0};
    if (herd_error(cx) || !herd_exists(path))
        return file;
    file.settings = herd_split(cx, herd_read_text_file(cx, path), "\r\n");
    file.format = number(cx, path, &file, "format");
    if (file.format > FORMAT)
        herd_fail(cx, "%s was written by a later version of Herd", path);
    file.stage = number(cx, path, &file, "stage");
    file.next = number(cx, path, &file, "next");
    file.fit.last_jobs = number(cx, path, &file, "fitted-jobs");
    if (herd_state_file_setting(&file, "fitted-workers"))
        file.fit.workers = number(cx, path, &file, "fitted-workers");
    if (HERD_MIN(file.fit.last_jobs, file.fit.workers) < 0 || file.fit.workers > HERD_MAX_WORKERS)
        herd_fail(cx, "%s is damaged: its fitted jobs or workers are out of range. " REMEDY, path);
    file.superseded = file.format > 1 && number(cx, path, &file, "superseded");
    HERD_EACH (line, file.settings)
        if (!strncmp(*line, INPUT_PREFIX, strlen(INPUT_PREFIX)))
            *HERD_PUSH(cx, file.inputs) = parse_input(cx, path, *line);
    const char *network = herd_state_file_setting(&file, "network"); /* Format 1's one input. */
    if (network)
        *HERD_PUSH(cx, file.inputs) =
            (herd_input){.key = "config", .print.content = strtoull(network, NULL, 16)};
    return file;
}

void herd_state_file_write(herd_ctx *parent, const char *path, const herd_state_file *file) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_text text = herd_text_new(cx);
    herd_text_printf(&text, "format=%d\nnext=%d\nstage=%d\nfitted-jobs=%d\nsuperseded=%d\n", FORMAT,
                     file->next, file->stage, file->fit.last_jobs, file->superseded);
    if (file->fit.workers)
        herd_text_printf(&text, "fitted-workers=%d\n", file->fit.workers);
    HERD_EACH (input, file->inputs)
        if (input->print.size >= 0 || input->optional)
            herd_text_printf(&text, INPUT_PREFIX "%s=%" PRId64 " %" PRIx64 " %" PRIx64 "\n",
                             input->key, input->print.size, input->print.times,
                             input->print.content);
    HERD_EACH (setting, file->settings)
        herd_text_printf(&text, "%s\n", *setting);
    herd_put_file(cx, path, text.v);
    herd_ctx_free(cx);
}
