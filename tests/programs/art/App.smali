# The stand-in app's bytecode. `smali assemble App.smali -o classes.dex` rebuilds the dex file.
# Each method begins with a constant of its own, by which app.c finds its code.
.class public Lcom/example/App;
.super Ljava/lang/Object;
.source "App.java"

.method public static inApk()I
    .registers 1
    .line 10
    const v0, 0x5eed0001
    return v0
.end method

.method public static inVdex()I
    .registers 1
    .line 20
    const v0, 0x5eed0002
    return v0
.end method

.method public static inMemory()I
    .registers 1
    .line 30
    const v0, 0x5eed0003
    return v0
.end method

.method public static extracted()I
    .registers 1
    .line 40
    const v0, 0x5eed0004
    return v0
.end method

.method public static native withoutCode()V
.end method
