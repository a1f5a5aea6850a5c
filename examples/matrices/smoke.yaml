# yaml-language-server: $schema=../../docs/matrix.schema.json
#
# The two newest EKS releases on the cheapest NVIDIA instances: does CUDA work, on the host and in
# a container?
name: smoke
axes:
  ami: {family: eks-al2023-nvidia, k8s: [1.33, 1.34], latest: 2}
  instance_type: [g4dn.xlarge, g6.xlarge]    # the proprietary kernel module, and the open one
checks:
  - cuda-kernel
  - gpu-container
budget: 10
