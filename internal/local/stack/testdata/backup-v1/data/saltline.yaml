kafka: {}
