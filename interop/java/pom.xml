<?xml version="1.0" encoding="UTF-8"?>
<!-- Google's Java client. `cargo xtask` copies the jars and compiles with javac. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>ebla</groupId>
  <artifactId>interop-java</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>com.google.cloud</groupId>
      <artifactId>google-cloud-bigtable</artifactId>
      <version>2.67.0</version>
    </dependency>
    <dependency>
      <groupId>com.google.zetasketch</groupId>
      <artifactId>zetasketch</artifactId>
      <version>0.1.0</version>
    </dependency>
    <dependency>
      <groupId>org.junit.platform</groupId>
      <artifactId>junit-platform-console-standalone</artifactId>
      <version>1.14.2</version>
    </dependency>
  </dependencies>
</project>
