/* The utterances of a Kaldi data folder, and the lists that say where their matrices are. */
#ifndef HERD_CORPUS_DATA_DIR_H
#define HERD_CORPUS_DATA_DIR_H

#include "io/scp.h"

typedef struct {
    const char *path;
    herd_scp feats; /* Sorted by key. An utterance's number is its position here. */
} herd_data_dir;

/* Reads feats.scp, which must list something. */
herd_data_dir herd_data_dir_load(herd_ctx *cx, const char *path);
/* The number of the utterance, or -1. */
int herd_data_dir_find(const herd_data_dir *data, const char *key);
/* For each utterance, what follows its key in a list such as utt2spk; NULL where it is absent. */
const char **herd_data_dir_column(herd_ctx *cx, const herd_data_dir *data, const char *path);

#endif
