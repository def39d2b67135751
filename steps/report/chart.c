#include "steps/report/chart.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 900, HEIGHT = 260, LEFT = 70, RIGHT = 20, TOP = 10, BOTTOM = 40 };
enum { NAMES = 150, COLUMNS = WIDTH - NAMES - RIGHT, LANE = 22, GAP = 4 };

/* Okabe and Ito's colours, which the colour-blind can tell apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73",
                                      "#cc79a7", "#e69f00", "#56b4e9"};
static const char *const activity_colours[HERD_ACTIVITIES] = {"#cc79a7", "#e69f00", "#009e73",
                                                              "#0072b2", "#d55e00", "#dddddd"};

const char *herd_html_escape(herd_ctx *cx, const char *text) {
    herd_text out = herd_text_new(cx);
    for (; *text; text++)
        if (strchr("<>&\"'", *text))
            herd_text_printf(&out, "&#%d;", *text);
        else
            herd_text_add(&out, text, 1);
    return out.v;
}

/* The distance between an axis's ticks: 1, 2 or 5 times a power of ten, for about five ticks. */
static double tick_step(double span) {
    double power = pow(10, floor(log10(span / 5))), times = span / 5 / power;
    return power * (times > 5 ? 10 : times > 2 ? 5 : times > 1 ? 2 : 1);
}

static void open_svg(herd_text *page, int height, const char *label) {
    herd_text_printf(page, "<svg viewBox='0 0 %d %d' role='img' aria-label='%s'>\n", WIDTH, height,
                     label);
}

static void label(herd_text *page, double x, double y, const char *anchor, const char *text) {
    herd_text_printf(page, "<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x, y, anchor,
                     herd_html_escape(page->cx, text));
}

static void key(herd_text *page, const char *style, const char *colour, const char *text) {
    herd_text_printf(page, "<span><i style='border-top:%s %s'></i>%s</span>\n", style, colour,
                     herd_html_escape(page->cx, text));
}

typedef struct {
    double low, high;
    int last;
} axes;

static double x_of(axes f, double iteration) {
    return LEFT + iteration / f.last * (WIDTH - LEFT - RIGHT);
}

static double y_of(axes f, double value) {
    return TOP + (f.high - fmax(value, f.low)) / (f.high - f.low) * (HEIGHT - TOP - BOTTOM);
}

/* The ranges of the axes. The untrained model scores far below the rest, so it is left out. */
static axes axes_of(herd_curves curves, bool from_zero) {
    axes f = {INFINITY, -INFINITY, 1};
    HERD_EACH (c, curves) {
        f.last = HERD_MAX(f.last, c->n - 1);
        for (int i = 0; i < c->n; i++) {
            f.high = fmax(f.high, c->v[i]);
            f.low = i || c->n < 4 ? fmin(f.low, c->v[i]) : f.low;
        }
    }
    f.low = from_zero ? 0 : fmin(f.low, f.high);
    double margin = fmax(0.04 * (f.high - f.low), 1e-3 * fabs(f.high) + 1e-6);
    return (axes){from_zero ? 0 : f.low - margin, f.high + margin, f.last};
}

static void draw_axes(herd_text *page, axes f) {
    double step = tick_step(f.high - f.low);
    for (int i = 0; (ceil(f.low / step) + i) * step <= f.high; i++) {
        double value = (ceil(f.low / step) + i) * step, y = y_of(f, value);
        herd_text_printf(page, "<path class='grid' d='M%d %.1fH%d'/>\n", LEFT, y, WIDTH - RIGHT);
        label(page, LEFT - 6, y + 4, "end", herd_format(page->cx, "%.7g", value));
    }
    for (int i = 0; i <= f.last; i += (int)fmax(tick_step(f.last), 1))
        label(page, x_of(f, i), HEIGHT - BOTTOM + 16, "middle", herd_format(page->cx, "%d", i));
    label(page, x_of(f, f.last / 2.0), HEIGHT - 6, "middle", "iteration");
}

void herd_chart_curves(herd_text *page, const char *title, herd_curves curves, bool from_zero) {
    axes f = axes_of(curves, from_zero);
    if (!isfinite(f.high - f.low))
        return;
    herd_text_printf(page, "<h2>%s</h2>\n", title);
    open_svg(page, HEIGHT, title);
    draw_axes(page, f);
    HERD_EACH (c, curves) {
        herd_text_printf(page, "<polyline stroke='%s' stroke-dasharray='%s' points='",
                         colours[c->colour % HERD_LEN(colours)], c->dashed ? "6 5" : "none");
        for (int i = 0; i < c->n; i++)
            if (!isnan(c->v[i]) && (i || c->v[i] >= f.low))
                herd_text_printf(page, "%.1f,%.1f ", x_of(f, i), y_of(f, c->v[i]));
        herd_text_printf(page, "'/>\n");
    }
    herd_text_printf(page, "</svg>\n<p class='key'>");
    HERD_EACH (c, curves)
        key(page, c->dashed ? "3px dashed" : "3px solid", colours[c->colour % HERD_LEN(colours)],
            c->name);
    herd_text_printf(page, "</p>\n");
}

typedef struct {
    const char *name;
    float shares[COLUMNS][HERD_ACTIVITIES];
} lane;

static int by_name(const void *a, const void *b) {
    return strverscmp(((const lane *)a)->name, ((const lane *)b)->name);
}

static void draw_lane(herd_text *page, const lane *l, int top) {
    float filled[COLUMNS] = {0};
    label(page, NAMES - 6, top + 15, "end", l->name);
    herd_text_printf(page, "<rect class='lane' x='%d' y='%d' width='%d' height='%d' fill='%s'/>\n",
                     NAMES, top, COLUMNS, LANE, activity_colours[HERD_IDLING]);
    for (int a = 0; a < HERD_IDLING; a++) {
        herd_text_printf(page, "<path class='time' stroke='%s' d='", activity_colours[a]);
        for (int x = 0; x < COLUMNS; x++) {
            float share = fminf(l->shares[x][a], 1 - filled[x]);
            if (share > 0.01F)
                herd_text_printf(page, "M%d.5 %.1fv%.1f", NAMES + x,
                                 (float)top + LANE * (1 - filled[x]), -LANE * share);
            filled[x] += share;
        }
        herd_text_printf(page, "'/>\n");
    }
}

void herd_chart_timeline(herd_text *page, herd_intervals intervals) {
    double first = INFINITY, last = -INFINITY;
    HERD_EACH (s, intervals) {
        first = fmin(first, s->start);
        last = fmax(last, s->start + s->seconds);
    }
    if (!(last > first))
        return;
    HERD_LIST(lane) lanes = {0};
    HERD_EACH (s, intervals) {
        int i = 0;
        while (i < lanes.n && strcmp(lanes.v[i].name, s->worker) != 0)
            i++;
        if (i == lanes.n)
            HERD_PUSH(page->cx, lanes)->name = s->worker;
        double from = (s->start - first) / (last - first) * COLUMNS;
        double to = from + s->seconds / (last - first) * COLUMNS;
        for (int x = (int)fmin(from, COLUMNS); x < COLUMNS && x < to; x++)
            lanes.v[i].shares[x][s->activity] += (float)(fmin(to, x + 1) - fmax(from, x));
    }
    qsort(lanes.v, lanes.n, sizeof *lanes.v, by_name);
    int bottom = lanes.n * (LANE + GAP);
    open_svg(page, bottom + 20, "timeline");
    for (int i = 0; i < lanes.n; i++)
        draw_lane(page, &lanes.v[i], i * (LANE + GAP));
    for (int half = 0; half <= 2; half++)
        label(page, NAMES + half * COLUMNS / 2.0, bottom + 14,
              (const char *[]){"start", "middle", "end"}[half],
              herd_show_seconds(page->cx, half * (last - first) / 2));
    herd_text_printf(page, "</svg>\n");
}

void herd_chart_shares(herd_text *page, const double shares[HERD_ACTIVITIES]) {
    herd_text_printf(page, "<p class='key'>");
    for (int a = 0; a < HERD_ACTIVITIES; a++)
        key(page, "10px solid", activity_colours[a],
            herd_format(page->cx, "%s %.0f%%", herd_activity_names[a], 100 * shares[a]));
    herd_text_printf(page, "</p>\n");
}
