// The twin of stencil.cu.
kernel.func @stencil(%in: memref<?x?xf32>, %out: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %quarter = arith.constant 0.25 : f32
  %rows = memref.dim %in, %c0 : memref<?x?xf32>
  %columns = memref.dim %in, %c1 : memref<?x?xf32>
  %left = kernel.global_id x
  %up = kernel.global_id y
  %x = arith.addi %left, %c1 : index
  %y = arith.addi %up, %c1 : index
  %right = arith.addi %x, %c1 : index
  %down = arith.addi %y, %c1 : index
  %x_fits = arith.cmpi slt, %right, %columns : index
  %y_fits = arith.cmpi slt, %down, %rows : index
  %is_inner = arith.andi %x_fits, %y_fits : i1
  scf.if %is_inner {
    %west = memref.load %in[%y, %left] : memref<?x?xf32>
    %east = memref.load %in[%y, %right] : memref<?x?xf32>
    %north = memref.load %in[%up, %x] : memref<?x?xf32>
    %south = memref.load %in[%down, %x] : memref<?x?xf32>
    %two = arith.addf %west, %east : f32
    %three = arith.addf %two, %north : f32
    %four = arith.addf %three, %south : f32
    %mean = arith.mulf %quarter, %four : f32
    memref.store %mean, %out[%y, %x] : memref<?x?xf32>
  }
  kernel.return
}
