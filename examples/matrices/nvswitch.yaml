# yaml-language-server: $schema=../../docs/matrix.schema.json
#
# Eight-GPU instances, where CUDA fails with Error 802 unless the fabric manager has done its work.
# They cost about a dollar a minute each.
name: nvswitch
axes:
  ami: {family: eks-al2023-nvidia, k8s: 1.34, latest: 2}
  instance_type: [p4d.24xlarge, p5en.48xlarge]
checks:
  - {check: fabric, timeout: 5m}
  - {check: cuda-kernel, timeout: 5m}
  - {name: nvlink, script: nvlink.sh, timeout: 2m}
budget: 300
parallel: 2
wait_for_capacity: 1h
