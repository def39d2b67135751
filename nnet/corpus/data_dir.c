#include "corpus/data_dir.h"

#include <stdlib.h>
#include <string.h>

herd_data_dir herd_data_dir_load(herd_ctx *cx, const char *path) {
    const char *list = herd_format(cx, "%s/feats.scp", path);
    herd_data_dir data = {path, herd_load_scp(cx, list)};
    if (!data.feats.n)
        herd_fail(cx, "%s lists no utterances", list);
    return herd_error(cx) ? (herd_data_dir){.path = path} : data;
}

static int key_against_line(const void *key, const void *line) {
    return strcmp(key, ((const herd_scp_line *)line)->key);
}

int herd_data_dir_find(const herd_data_dir *data, const char *key) {
    const herd_scp_line *line =
        data->feats.v ? bsearch(key, data->feats.v, data->feats.n, sizeof *line, key_against_line)
                      : NULL;
    return line ? (int)(line - data->feats.v) : -1;
}

const char **herd_data_dir_column(herd_ctx *cx, const herd_data_dir *data, const char *path) {
    const char **values = HERD_NEW(cx, const char *, data->feats.n);
    herd_scp lines = herd_load_scp(cx, path);
    HERD_EACH (line, lines) {
        int utterance = herd_data_dir_find(data, line->key);
        if (utterance >= 0)
            values[utterance] = line->place;
    }
    herd_release(lines.v);
    return values;
}
