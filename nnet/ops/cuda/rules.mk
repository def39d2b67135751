# The CUDA side, lib/libherd-cuda.so. The Makefile includes this when there is an nvcc.

CUDA_LIBRARY := lib/libherd-cuda.so
CUDA_HOME := $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)
CUDA_SOURCES := $(call sources,$(CUDA_DIR),*.c) $(call sources,$(CUDA_DIR),*.cu) nnet/base/ctx.c \
	tools/out_of_memory.c

# Code for a major version runs on all its cards, and the driver compiles for newer ones.
comma := ,
CUDA_TARGETS := $(or $(foreach a,$(CUDA_ARCH),'-gencode=arch=compute_$a$(comma)code=[sm_$a$(comma)compute_$a]'),-arch=all-major)
space := $() $()
CUDA_OBJ := $(OBJ)/cuda-$(or $(subst $(space),-,$(strip $(CUDA_ARCH))),all)

NVCC_FLAGS := -Innet -O2 -Wno-deprecated-gpu-targets -Xcompiler=-fPIC,-fvisibility=hidden,-Wall
KERNEL_FLAGS := -std=c++17 --extended-lambda -ftz=true -lineinfo $(CUDA_TARGETS) \
	$(if $(WERROR),-Werror=all-warnings)

all: $(CUDA_LIBRARY)

$(CUDA_OBJ)/%.c.o: %.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(NVCC) $(NVCC_FLAGS) $(addprefix -Xcompiler=,$(HERD_CFLAGS)) -MMD -MP -c $< -o $@

$(CUDA_OBJ)/%.cu.o: %.cu
	@mkdir -p $(@D)
	@echo "NVCC $<"
	@$(NVCC) $(NVCC_FLAGS) $(KERNEL_FLAGS) -MMD -MP -c $< -o $@

# The library is linked again when the list of architectures changes.
$(CUDA_OBJ)/chosen:
	@mkdir -p $(@D)
	@rm -f $(OBJ)/cuda-*/chosen
	@touch $@

$(CUDA_LIBRARY): $(CUDA_SOURCES:%=$(CUDA_OBJ)/%.o) $(CUDA_OBJ)/chosen
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(NVCC) $(NVCC_FLAGS) $(CUDA_TARGETS) -shared -cudart=static $(filter %.o,$^) -ldl \
		-Xlinker=--no-undefined,--exclude-libs=ALL,-rpath=$(CUDA_HOME)/lib64:$(CUDA_HOME)/lib -o $@

ifeq ($(wildcard $(CUDA_OBJ)/chosen),)
.PHONY: $(CUDA_OBJ)/chosen
endif
