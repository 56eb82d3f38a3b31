# What scorers and workers share. Keys and passwords are in the Secret `gmm`: see docs/deployment.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gmm
data:
  GMM_MODELS_DIR: s3://models/production
  GMM_TRAINERS: "0" # for the scorers: `gmm worker` always trains
  AWS_REGION: eu-west-1
