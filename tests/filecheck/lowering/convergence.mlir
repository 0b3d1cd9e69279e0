// RUN: xptx-opt %s -t ptx | filecheck %s
// LLVM would copy these ops if it did not know that threads meet there.

// Jump threading: a barrier in a callee, between two tests of one condition.
func.func private @wait() {
  kernel.barrier
  func.return
}
// CHECK-LABEL: .entry threading
// CHECK:       bar.sync
// CHECK-NOT:   bar.sync
kernel.func @threading(%out: memref<64xi32>, %n: i32) {
  %t = kernel.thread_id x
  %x = kernel.thread_id x : i32
  %inside = arith.cmpi slt, %x, %n : i32
  scf.if %inside { memref.store %n, %out[%t] : memref<64xi32> }
  func.call @wait() : () -> ()
  scf.if %inside { memref.store %x, %out[%t] : memref<64xi32> }
  kernel.return
}

// Unswitching: a shuffle in a loop with an invariant test.
// CHECK-LABEL: .entry unswitching
// CHECK:       .pragma "nounroll"
// CHECK:       shfl.sync
// CHECK-NOT:   shfl.sync
kernel.func @unswitching(%p: !kernel.ptr<global>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = kernel.thread_id x : i32
  %inside = arith.cmpi slt, %x, %n : i32
  scf.for %i = %zero to %n step %one : i32 {
    kernel.no_unroll
    scf.if %inside { kernel.store %i to %p : i32 -> !kernel.ptr<global> }
    %y = kernel.shuffle xor %x, %i : i32
    scf.if %inside { kernel.store %y to %p offset(4) : i32 -> !kernel.ptr<global> }
  }
  kernel.return
}
