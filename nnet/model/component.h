/* Components: the functions that nodes apply.
 *
 * A type of component is a struct, a table of its fields and a few hooks, all in one file under
 * components/, and one row in components.def. Reading, writing, configuring, describing, copying
 * and averaging are each written once, as a walk over the table. */
#ifndef HERD_MODEL_COMPONENT_H
#define HERD_MODEL_COMPONENT_H

#include "base/mat.h"
#include "base/random.h"
#include "base/text.h"

typedef struct herd_component_type herd_component_type;
typedef struct herd_line herd_line;

/* The first member of every type's struct. */
typedef struct {
    const herd_component_type *type;
    const char *name;
    int input_dim, output_dim;
    bool test_mode; /* Only HERD_RANDOM and HERD_BATCH_NORM types have a test mode. */
} herd_component;

/* The first member of a HERD_UPDATABLE type's struct. */
typedef struct {
    herd_component base;
    float learning_rate; /* Already multiplied by the factor. */
    float learning_rate_factor, max_change, l2_regularize;
    bool is_gradient;
} herd_updatable;

/* The settings of one natural-gradient preconditioner. */
typedef struct {
    bool enabled;
    int rank, update_period;
    float history, alpha;
} herd_natural_gradient_config;

typedef enum {
    HERD_FIELD_BOOL,
    HERD_FIELD_INT,
    HERD_FIELD_FLOAT,
    HERD_FIELD_DOUBLE,
    HERD_FIELD_INTS,
    HERD_FIELD_VEC,
    HERD_FIELD_MAT,
    HERD_FIELD_DVEC, /* Files hold DVEC and DMAT as floats, unless HERD_WIDE. */
    HERD_FIELD_DMAT,
} herd_field_type;

enum {
    /* What the field is. */
    HERD_PARAM = 1 << 0,   /* Learned: a herd_vec or herd_mat. */
    HERD_STAT = 1 << 1,    /* A sum or a count: a double, herd_dvec or herd_dmat. */
    HERD_DROPOUT = 1 << 2, /* The proportion that dropout schedules set. */
    /* Where it appears. */
    HERD_REQUIRED = 1 << 3,       /* A config must give it. */
    HERD_OPTIONAL = 1 << 4,       /* Older files lack it. */
    HERD_UNLESS_PRESET = 1 << 5,  /* Files lack it when it has its preset value. */
    HERD_OLD_FILES_ONLY = 1 << 6, /* Read if present, and never written. */
    HERD_BARE = 1 << 7,           /* A bool that files show as the token alone, or nothing. */
    /* What values it takes. */
    HERD_POSITIVE = 1 << 8,
    HERD_NOT_NEGATIVE = 1 << 9,
    HERD_FRACTION = 1 << 10, /* From 0 to 1. */
    HERD_BLOCK = 1 << 11, /* Divides input_dim, which an earlier row sets, and is preset to it. */
    /* How it is shown. */
    HERD_PAIRS = 1 << 12,    /* A herd_ints that files hold as pairs. */
    HERD_WIDE = 1 << 13,     /* A herd_dvec or herd_dmat that files hold as doubles. */
    HERD_INTEGER = 1 << 14,  /* A double that files hold as an int. */
    HERD_RMS_ONLY = 1 << 15, /* nnet3-info gives only this array's root mean square. */
    HERD_NO_VALUE = 1 << 16, /* See HERD_TOKEN. */
};

typedef struct {
    herd_field_type type;
    int offset;        /* Its offset in the type's struct, or -1 for a value that is dropped. */
    const char *token; /* Its token in files; "" if it directly follows the previous row's value. */
    const char *key;   /* Its key in configs and in nnet3-info. */
    const char *label; /* Its name in nnet3-info, for a field that configs do not set. */
    double preset;
    unsigned flags;
} herd_field;

/* clang-format off */
#define HERD_FIELD_TYPE(value) _Generic((value),                                                   \
    bool: HERD_FIELD_BOOL, int: HERD_FIELD_INT, float: HERD_FIELD_FLOAT,                           \
    double: HERD_FIELD_DOUBLE, herd_ints: HERD_FIELD_INTS, herd_vec: HERD_FIELD_VEC,               \
    herd_mat: HERD_FIELD_MAT, herd_dvec: HERD_FIELD_DVEC, herd_dmat: HERD_FIELD_DMAT)
/* A row for a member of the struct `self`. Rows are in file order. */
#define HERD_FIELD(self, member, ...) \
    {HERD_FIELD_TYPE(((self *)0)->member), offsetof(self, member), __VA_ARGS__}
/* A row for a value that old files hold and nothing uses. */
#define HERD_DROPPED(type, name) \
    {HERD_FIELD_TYPE(*(type *)0), -1, .token = (name), .flags = HERD_OLD_FILES_ONLY}
/* A row for a token that stands alone. */
#define HERD_TOKEN(name) {HERD_FIELD_BOOL, -1, .token = (name), .flags = HERD_NO_VALUE}
/* The row of a positive number that a config must give. */
#define HERD_SIZE_FIELD(self, member, name, config_key) \
    HERD_FIELD(self, member, .token = (name), .key = (config_key), \
               .flags = HERD_REQUIRED | HERD_POSITIVE)
/* The row of a type whose input and output have the width `dim`. */
#define HERD_DIM_FIELD HERD_SIZE_FIELD(herd_component, input_dim, "<Dim>", "dim")
/* The rows of a type whose input is a whole number of times as wide as its output. */
#define HERD_NARROWING_FIELDS \
    HERD_SIZE_FIELD(herd_component, input_dim, "<InputDim>", "input-dim"), \
    HERD_FIELD(herd_component, output_dim, .token = "<OutputDim>", .key = "output-dim", \
               .flags = HERD_REQUIRED | HERD_BLOCK)
/* clang-format on */

enum {
    HERD_UPDATABLE = 1 << 0,
    HERD_RANDOM = 1 << 1,     /* Draws masks, unless in test mode. */
    HERD_BATCH_NORM = 1 << 2, /* In test mode it applies its statistics, and keeps them. */
};

/* One input frame that an output frame reads. */
typedef struct {
    int t;
    bool optional;
} herd_tap;

/* Every hook may be NULL, but `math` may not. */
struct herd_component_type {
    const char *name; /* The name in files, such as "SigmoidComponent". */
    size_t size;
    const herd_field *fields; /* The type's own fields, without those of herd_updatable. */
    int field_count;
    unsigned flags;
    /* What nnet3-info prints after the type: keys and labels of fields, and input-dim, output-dim,
     * `rates` for herd_updatable's fields and `*` for the describe hook. A final `?` leaves out a
     * preset value or an empty vector. */
    const char *info;
    const struct herd_math *math;

    /* Makes the arrays of a new component, whose keyed fields are set. Takes other keys from
     * line. */
    void (*init)(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng);
    /* Sets whatever follows from the fields, and fails if they disagree. Called after reading,
     * configuring or editing. An output_dim that is still 0 afterwards becomes input_dim. */
    void (*validate)(herd_ctx *cx, herd_component *c);
    /* Files hold averages and memory holds sums. `unpack` converts what was read, once it has been
     * validated; `pack` converts back, on a copy whose statistics are its own. */
    void (*unpack)(herd_component *c);
    void (*pack)(herd_component *c);
    /* Appends ", name=value" items to an info line. */
    void (*describe)(herd_text *text, const herd_component *c);
    /* Lists the input frames that output frame t reads, and returns their number, which may exceed
     * `capacity`: 0 if it needs no input, and -1 if there is no such output frame. Without the hook
     * a frame reads just itself. */
    int (*taps)(const herd_component *c, int t, herd_tap *taps, int capacity);
};

/* Defines herd_type_NAME. Further members follow by name: .flags, .info, .math and the hooks. */
#define HERD_COMPONENT_TYPE(type_name, self, table, ...) \
    const herd_component_type herd_type_##type_name = {.name = #type_name "Component", \
                                                       .size = sizeof(self), \
                                                       .fields = table, \
                                                       .field_count = HERD_LEN(table), \
                                                       __VA_ARGS__}

#define X(name) extern const herd_component_type herd_type_##name;
#include "model/components.def"
#undef X

/* Returns the type of this name. If there is none it fails cx, naming it, and returns NULL. */
const herd_component_type *herd_component_type_find(herd_ctx *cx, const char *type);

/* NULL unless the type is HERD_UPDATABLE. */
static inline herd_updatable *herd_as_updatable(const herd_component *c) {
    return c->type->flags & HERD_UPDATABLE ? (herd_updatable *)c : NULL;
}

static inline void *herd_field_at(const herd_component *c, const herd_field *field) {
    return (char *)c + field->offset;
}

/* Loops with `it` pointing at each row of a component's table. */
#define HERD_EACH_FIELD(it, c) \
    for (const herd_field *it = (c)->type->fields; \
         it < (c)->type->fields + (c)->type->field_count; it++)

/* A herd_mat or herd_vec field as a matrix; empty for other types. */
herd_mat herd_field_floats(const herd_component *c, const herd_field *field);
/* A double, herd_dvec or herd_dmat field as a vector; empty for other types. The sums of a
 * nonlinearity stay empty until it has seen data. */
herd_dvec herd_field_doubles(const herd_component *c, const herd_field *field);

/* A component whose fields have their preset values. Fill it in, then validate it. */
herd_component *herd_component_new(herd_ctx *cx, const herd_component_type *type, const char *name);
/* Derives the dimensions and checks every field. */
void herd_component_validate(herd_ctx *cx, herd_component *c);
/* Returns a deep copy of c. */
herd_component *herd_component_copy(herd_ctx *cx, const herd_component *c);

/* Scales the parameters and statistics. Scaling by 0 clears them, NaN included. */
void herd_component_scale(herd_component *c, float scale);
/* c += alpha * other, for parameters and statistics. Fails unless they have the same type and
 * shape. cx must own c. */
void herd_component_add(herd_ctx *cx, herd_component *c, float alpha, const herd_component *other);
/* The dot product of the parameters of two components of the same type and shape. */
double herd_component_dot(const herd_component *a, const herd_component *b);
int64_t herd_component_parameter_count(const herd_component *c);
void herd_component_zero_stats(herd_component *c);
/* The HERD_DROPOUT field, or NULL. */
float *herd_component_dropout(const herd_component *c);

#endif
