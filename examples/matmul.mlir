// c = a * b through 16 x 16 tiles in shared memory. All sizes are multiples of 16.
kernel.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  %a_tile = kernel.shared : memref<16x16xf32>
  %b_tile = kernel.shared : memref<16x16xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0.0 : f32
  %tx = kernel.thread_id x
  %ty = kernel.thread_id y
  %column = kernel.global_id x
  %row = kernel.global_id y
  %inner = memref.dim %a, %c1 : memref<?x?xf32>
  %sum = scf.for %base = %c0 to %inner step %c16 iter_args(%partial = %zero) -> (f32) {
    %a_column = arith.addi %base, %tx : index
    %b_row = arith.addi %base, %ty : index
    %from_a = memref.load %a[%row, %a_column] : memref<?x?xf32>
    %from_b = memref.load %b[%b_row, %column] : memref<?x?xf32>
    memref.store %from_a, %a_tile[%ty, %tx] : memref<16x16xf32>
    memref.store %from_b, %b_tile[%ty, %tx] : memref<16x16xf32>
    kernel.barrier
    %grown = scf.for %k = %c0 to %c16 step %c1 iter_args(%so_far = %partial) -> (f32) {
      %x = memref.load %a_tile[%ty, %k] : memref<16x16xf32>
      %y = memref.load %b_tile[%k, %tx] : memref<16x16xf32>
      %next = math.fma %x, %y, %so_far : f32
      scf.yield %next : f32
    }
    kernel.barrier
    scf.yield %grown : f32
  }
  memref.store %sum, %c[%row, %column] : memref<?x?xf32>
  kernel.return
}
