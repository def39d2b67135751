# make            bin/herd, a link to it for each Kaldi program and, with nvcc, lib/libherd-cuda.so
# make demo       install the packages that are missing, build, and train two small networks
# make test       install the packages that are missing, then make check
# make check      the tests, without installing anything (T=word picks those with word in their path)
# make check-lan  the tests on a LAN of network namespaces, as root
# make stand-ins  a Herd for pretend GPUs, with stand-ins for CUDA and NCCL, in build/stand-ins
# make soak       train on a LAN of pretend GPUs through FAULTS faults (200) drawn from SEED, as root
# make check-nfs  the tests on kernel NFS 3 and 4.2, as root; QUICK=1 runs a few, on 4.2
# make test-gpu   hold every CUDA op, and whole training runs, against the CPU side and Kaldi
# make lint       format and static checks (FILES="a.c b.py" picks files)
# make fuzz       run the fuzzers for FUZZ_SECONDS (T="model fst" picks some)
# make install    copy Herd under PREFIX (and DESTDIR); make uninstall takes it away
# make dist, deb  a source tarball or a Debian package, in build/
#
# CUDA=0          leave out the CUDA side
# CUDA_ARCH="86"  build for these architectures alone; the default is all that nvcc knows
# ONNX_PROTO=FILE ONNX's schema, if it is not where libonnx-dev puts it
# SANITIZE=1      build with ASan and UBSan, under build/sanitize
# WERROR=1        make warnings errors

# The search runs once, and only if it is needed.
NVCC ?= $(eval NVCC := $(shell scripts/find-nvcc))$(NVCC)
CUDA ?= $(if $(NVCC),1,0)
CFLAGS ?= -O2 -g
PREFIX ?= /usr/local
ONNX_PROTO ?= /usr/include/onnx/onnx.proto
install_root = $(DESTDIR)$(PREFIX:~/%=$(HOME)/%)

# Where bin/ and build/ go. A variable of this name in the environment must not move them.
OUT :=
ifeq ($(SANITIZE),1)
OUT := build/sanitize/
override CUDA := 0
override CFLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
else ifeq ($(SANITIZE),fuzzer)
OUT := build/fuzz/
override CC := $(or $(CLANG),clang)
override CUDA := 0
override CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all \
	-Wno-pass-failed
endif
OBJ := $(OUT)build/obj
GENERATED := $(OUT)build/generated

HERD_CFLAGS := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -Innet -I. -isystem $(GENERATED) \
	-Wall -Wextra -pthread -fopenmp-simd -fno-math-errno -fno-trapping-math $(if $(WERROR),-Werror)
# protobuf-c is linked in, so that no PC needs it and no program spends time on loading it.
HERD_LIBS := -pthread -lm -ldl -l:libprotobuf-c.a

sources = $(sort $(shell find $(wildcard $(1)) -name '$(2)'))
CUDA_DIR := nnet/ops/cuda
LIB_SOURCES := $(filter-out $(CUDA_DIR)/% tools/main.c,$(call sources,nnet tools egs-tools cmd steps,*.c))
LINKS := $(addprefix $(OUT)bin/,$(shell sed -n 's/^PROGRAM."\([^"]*\)".*/\1/p' tools/programs.def))
UNIT_TESTS := $(patsubst %.c,$(OUT)build/%,$(call sources,tests/unit,*.c))
TEST_SUPPORT := $(patsubst %.c,$(OBJ)/%.o,$(call sources,tests/support,*.c))
OP_TWINS := $(OUT)build/op-twins
STEP_ERRORS := $(OUT)build/step-errors
LIBHERD := $(OUT)build/libherd.a
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all check clean demo lint test test-gpu
.SECONDARY:
.DELETE_ON_ERROR:

all: $(OUT)bin/herd $(LINKS) $(OUT)herd.sh

# herd init looks for this file beside bin/.
build/%/herd.sh: herd.sh
	@install -D -m 644 $< $@

$(OBJ)/%.o: %.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(HERD_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(TUNING) -MMD -MP -c $< -o $@

$(OBJ)/nnet/ops/cpu/%.o: TUNING := $(if $(SANITIZE),,-O3)

$(GENERATED)/onnx.pb-c.c: $(ONNX_PROTO)
	@mkdir -p $(@D)
	@protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(OBJ)/nnet/onnx/graph.o lint: $(GENERATED)/onnx.pb-c.c

$(LIBHERD): $(LIB_SOURCES:%.c=$(OBJ)/%.o) $(OBJ)/$(GENERATED)/onnx.pb-c.o
	@rm -f $@
	@$(AR) qcs $@ $^

$(OUT)bin/herd: $(OBJ)/tools/main.o $(LIBHERD)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) $^ $(HERD_LIBS) -o $@

$(LINKS): | $(OUT)bin/herd
	@ln -sf herd $@

$(OUT)build/tests/%: $(OBJ)/tests/%.o $(TEST_SUPPORT) $(LIBHERD)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) $^ $(HERD_LIBS) -lcmocka -o $@

# It has no cmocka, so that it builds on any machine with a GPU.
$(OP_TWINS): $(patsubst %.c,$(OBJ)/%.o,$(call sources,tests/ops,*.c) tests/support/graphs.c) \
		$(LIBHERD)
	@$(CC) $(CFLAGS) $(LDFLAGS) $^ $(HERD_LIBS) -o $@

$(STEP_ERRORS): $(OBJ)/tests/precision/step_errors.o $(LIBHERD)
	@$(CC) $(CFLAGS) $(LDFLAGS) $^ $(HERD_LIBS) -o $@

$(OBJ)/tests/ops/%.o: TUNING := -Wno-missing-field-initializers

ifeq ($(CUDA),1)
$(if $(NVCC),,$(error CUDA=1 needs the nvcc of CUDA 12 or later; NVCC=FILE names one))
include $(CUDA_DIR)/rules.mk
endif
include tests/stand-ins/rules.mk

test-gpu: all $(OP_TWINS) $(STEP_ERRORS)
	@HERD_BUILD=$(abspath $(OUT).) tests/run-gpu

check: all $(OP_TWINS) $(STEP_ERRORS) $(if $(T),$(foreach t,$(UNIT_TESTS),$(if $(findstring $(T),$(t)),$(t))),$(UNIT_TESTS))
	@HERD_BUILD=$(abspath $(OUT).) tests/run $(T)

# These tests mostly wait, so more run at once than there are cores.
.PHONY: check-lan
check-lan: all
	@HERD_TEST_LAN=1 HERD_BUILD=$(abspath $(OUT).) OPENBLAS_NUM_THREADS=1 $(or $(PYTHON),/usr/bin/python3) \
		-m pytest -q -rsf -p no:cacheprovider --numprocesses 4 $(if $(T),-k $(T)) tests/programs

.PHONY: check-nfs
check-nfs: all
	@HERD_BUILD=$(abspath $(OUT).) $(if $(QUICK),NFS_VERSIONS=4.2) $(or $(PYTHON),/usr/bin/python3) \
		-m pytest -q -rsf -p no:cacheprovider $(if $(QUICK),-m quick) $(if $(T),-k $(T)) tests/nfs

test:
	@scripts/setup test
	@$(MAKE) --no-print-directory $(PARALLEL) check

demo:
	@scripts/setup
	@$(MAKE) --no-print-directory $(PARALLEL) all
	@HERD_BUILD=$(abspath $(OUT).) demo/run

lint:
	@LINT_CFLAGS="$(HERD_CFLAGS)" LINT_CUDA_INCLUDE=$(if $(NVCC),$(dir $(realpath $(NVCC)))../include) \
		scripts/lint $(FILES)

.PHONY: fuzz fuzzers
fuzz:
	@scripts/setup fuzz
	@$(MAKE) --no-print-directory $(PARALLEL) all
	@$(MAKE) --no-print-directory $(PARALLEL) SANITIZE=fuzzer fuzzers
	@tests/fuzz/run $(or $(FUZZ_SECONDS),600) $(T)

fuzzers: $(patsubst %.c,$(OUT)build/%,$(wildcard tests/fuzz/*_fuzzer.c))

$(OUT)build/tests/fuzz/%: $(OBJ)/tests/fuzz/%.o $(OBJ)/tests/fuzz/fuzz.o $(LIBHERD)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) $^ $(HERD_LIBS) -o $@

.PHONY: deb dist install uninstall
install: all
	@HERD_BUILD=$(abspath $(OUT).) scripts/install "$(install_root)"
	@echo "Installed. To use it, run this in a recipe's folder:  $(PREFIX)/bin/herd init PC..."

uninstall:
	@scripts/install --remove "$(install_root)"

dist:
	@scripts/package tarball build

deb: all
	@scripts/setup deb
	@scripts/package deb build

clean:
	rm -rf bin build lib

-include $(call sources,$(OBJ) Makefile,*.d)
