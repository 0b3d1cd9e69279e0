// RUN: xptx-opt %s --split-input-file --verify-diagnostics -t ptx | filecheck %s

// CHECK: refused.mlir:4:1: error: 'my kernel' is not a name in PTX
kernel.func @"my kernel"() { kernel.return }

// -----

kernel.func @k() {
  // CHECK: refused.mlir:10:3: error: memref.alloc: this op is not supported in a kernel
  %m = memref.alloc() : memref<4xf32>
  kernel.return
}

// -----

// What LLVM's back end cannot select does not take the caller down.
// CHECK: error: LLVM could not compile this for sm_75
llvm.func @f(%x: f32) -> f32 {
  %r = llvm.call_intrinsic "llvm.sin"(%x) : (f32) -> f32
  llvm.return %r : f32
}

// -----

// CHECK: .visible .entry after_the_crash
kernel.func @after_the_crash() { kernel.return }
