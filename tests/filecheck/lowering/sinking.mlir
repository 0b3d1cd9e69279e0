// RUN: xptx-opt %s -t ptx | filecheck %s

// The sum is only needed under the guard. If it sank there, each term would hold a register.
// CHECK:     ld.shared
// CHECK:     bar.sync
// CHECK:     ld.shared
// CHECK:     add.rn.f32
// CHECK:     bar.sync
// CHECK:     bra
// CHECK-NOT: add.rn.f32
kernel.func @k(%out: memref<64xf32>, %n: index) {
  %t = kernel.thread_id x
  %tile = kernel.shared : memref<64xf32>
  %own = memref.load %out[%t] : memref<64xf32>
  memref.store %own, %tile[%t] : memref<64xf32>
  kernel.barrier
  %first = memref.load %tile[%n] : memref<64xf32>
  kernel.barrier
  %second = memref.load %tile[%t] : memref<64xf32>
  %sum = arith.addf %first, %second : f32
  kernel.barrier
  %inside = arith.cmpi ult, %t, %n : index
  scf.if %inside {
    memref.store %sum, %out[%t] : memref<64xf32>
  }
  kernel.return
}
