/* What every C test includes. Each test gets a fresh context in *state. */
#ifndef HERD_TESTS_UNIT_H
#define HERD_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/ctx.h"

int herd_test_setup(void **state);
int herd_test_teardown(void **state);
void herd_test_expect_error(herd_ctx *cx, const char *part, const char *file, int line);

#define TEST(function) \
    cmocka_unit_test_setup_teardown(function, herd_test_setup, herd_test_teardown)
/* Defines main from a list of TEST(function). */
#define RUN_TESTS(...) \
    int main(void) { \
        const struct CMUnitTest tests[] = {__VA_ARGS__}; \
        return cmocka_run_group_tests_name(__FILE__, tests, NULL, NULL); \
    }

#define assert_no_error(cx) herd_test_expect_error(cx, NULL, __FILE__, __LINE__)
#define assert_error_has(cx, part) herd_test_expect_error(cx, part, __FILE__, __LINE__)

#endif
