# The tools that check this folder. `./dev test-deploy` creates it in .dev/deploy.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - etcd=3.4
  - kubernetes-client=1.34
  - kubernetes-helm=4.2
  - kubernetes-server=1.34
  - prometheus=2.34
