// RUN: xptx-opt %s -t dot | filecheck %s
// CHECK:     subgraph cluster_f0 { label="a\"b (dot.mlir)";
// CHECK-DAG: divergent branch
// CHECK-DAG: label="loop"
// CHECK-DAG: \nbarrier", fillcolor
kernel.func @"a\"b"(%n: index) {
  %t = kernel.thread_id x
  %idle = arith.cmpi uge, %t, %n : index
  scf.if %idle { kernel.exit }
  scf.for %i = %n to %n step %n { kernel.barrier }
  kernel.return
}
