# Strimzi makes these two Secrets.
variables:
  KAFKA_PASSWORD: {secret: shop, key: password}
files:
  /certs/kafka-ca.crt: {secret: cdc-cluster-ca-cert, key: ca.crt}
